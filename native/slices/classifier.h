/* Gives a value its *label*, which is a small number that Python chooses: whether the value meets a
 * condition, or which group it is in. Most values get theirs without Python being asked. */
#ifndef PZ_CLASSIFIER_H
#define PZ_CLASSIFIER_H

#include "slices/value_set.h"

/* These are also in perfzone/recording/subjects.py. Groups have the labels between the last two. */
enum { PZ_NO_LABEL, PZ_REJECTED, PZ_ASK = 255 };

/* Start from {0}. */
struct pz_classifier {
    /* A number has `number_labels[n]`, where n is how many of the ascending bounds it has reached.
     */
    const double *bounds;
    size_t bound_count;
    const uint8_t *number_labels;
    uint8_t text_label;

    /* Has the last word where the label would be PZ_ASK, as it is for booleans and for NaN. It
     * returns a negative number on failure. */
    int (*ask)(struct pz_classifier *, struct pz_own_value);

    struct pz_value_set listed, asked; /* The listed values come before all else. */
    struct pz_vector listed_labels, answers;
};

/* Returns false if memory runs out. */
bool pz_classifier_list(struct pz_classifier *classifier, struct pz_own_value value, uint8_t label);

/* Returns a negative number on failure. */
int pz_classify(struct pz_classifier *classifier, struct pz_own_value value);

void pz_classifier_free(struct pz_classifier *classifier);

#endif
