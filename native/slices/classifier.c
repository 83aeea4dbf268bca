/* Looks a value's label up, or asks for it and remembers the answer. */

#include "slices/classifier.h"

#include <math.h>

static bool remember(struct pz_value_set *values, struct pz_vector *labels,
                     struct pz_own_value value, uint8_t label)
{
    size_t index = pz_value_set_add(values, value);
    if (index == PZ_NOT_IN_SET || (index == labels->count && !pz_vector_push(labels, uint8_t)))
        return false;
    pz_vector_at(labels, uint8_t, index) = label;
    return true;
}

bool pz_classifier_list(struct pz_classifier *classifier, struct pz_own_value value, uint8_t label)
{
    return remember(&classifier->listed, &classifier->listed_labels, value, label);
}

static int ask(struct pz_classifier *classifier, struct pz_own_value value)
{
    size_t index = pz_value_set_find(&classifier->asked, value);
    if (index != PZ_NOT_IN_SET)
        return pz_vector_at(&classifier->answers, uint8_t, index);
    if (pz_value_set_fullness(&classifier->asked) >= 100) {
        pz_value_set_clear(&classifier->asked);
        classifier->answers.count = 0;
    }
    int label = classifier->ask(classifier, value);
    if (label < 0 || !remember(&classifier->asked, &classifier->answers, value, (uint8_t)label))
        return -1;
    return label;
}

static uint8_t label_of_number(const struct pz_classifier *classifier, double number)
{
    if (isnan(number))
        return PZ_ASK;
    size_t reached = 0;
    for (size_t at = 0; at < classifier->bound_count; at++)
        reached += number >= classifier->bounds[at];
    return classifier->number_labels[reached];
}

int pz_classify(struct pz_classifier *classifier, struct pz_own_value value)
{
    size_t index = pz_value_set_find(&classifier->listed, value);
    if (index != PZ_NOT_IN_SET)
        return pz_vector_at(&classifier->listed_labels, uint8_t, index);
    uint8_t label = PZ_ASK;
    if (pz_is_number(value))
        label = label_of_number(classifier, pz_as_double(value));
    else if (value.type == PZ_TEXT)
        label = classifier->text_label;
    return label == PZ_ASK ? ask(classifier, value) : label;
}

void pz_classifier_free(struct pz_classifier *classifier)
{
    pz_value_set_free(&classifier->listed);
    pz_value_set_free(&classifier->asked);
    pz_vector_free(&classifier->listed_labels);
    pz_vector_free(&classifier->answers);
}
