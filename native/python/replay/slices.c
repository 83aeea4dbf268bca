/* Replays a file into the sinks of native/slices. A false result has set an exception. */

#include "python/replay/slices.h"

#include "python/frame_report.h"
#include "python/replay/job.h"
#include "python/replay/objects.h"
#include "python/replay/tag_values.h"
#include "slices/labels.h"
#include "slices/stream.h"
#include "slices/survey.h"

/* What the three functions share. Start from {0}. */
struct slicing {
    struct pz_job job;
    struct pz_spill spill;
    struct pz_ids ids;
    struct pz_call_scope scope;
    struct pz_py_classifier classifier;
};

/* A converter for PyArg_ParseTuple, of a RawSubject. */
static int parse_subject(PyObject *given, void *result)
{
    struct pz_subject *subject = result;
    Py_ssize_t role_count, field, lost_field, given_bytes;
    if (!PyArg_ParseTuple(given, "iy#Ippnny#", &subject->kind, &subject->roles, &role_count,
                          &subject->key, &subject->has_gifts, &subject->gifts_win_if_unfinished,
                          &field, &lost_field, &subject->given, &given_bytes))
        return false;
    if (!role_count) {
        PyErr_SetString(PyExc_TypeError, "a subject needs the roles of zones");
        return false;
    }
    subject->role_count = (size_t)role_count;
    subject->field = (size_t)field;
    subject->lost_field = (size_t)lost_field;
    subject->given_count = (size_t)given_bytes / sizeof *subject->given;
    return true;
}

/* `scope` is a RawScope, and `classifier` a RawClassifier or None. */
static bool start(struct slicing *slicing, PyObject *reading, PyObject *scope, PyObject *classifier)
{
    const char *ids;
    Py_ssize_t bytes;
    if (!pz_job_open(&slicing->job, reading) ||
        !PyArg_ParseTuple(scope, "z#K", &ids, &bytes, &slicing->scope.from_ns))
        return false;
    if (ids && !pz_ids_load(&slicing->ids, ids, (size_t)bytes))
        return pz_job_out_of_memory();
    slicing->scope.ids = ids ? &slicing->ids : NULL;
    return classifier == Py_None || pz_py_parse_classifier(&slicing->classifier, classifier);
}

/* To replay, a sink that fails has run out of memory. */
static bool play(struct slicing *slicing, struct pz_sink *sink)
{
    if (pz_job_play(&slicing->job, sink))
        return true;
    const struct pz_spill *spill = &slicing->spill;
    if (spill->error)
        PyErr_Format(PyExc_OSError,
                     "choosing among so many calls takes a temporary file, but that in %s failed "
                     "(%s); set TMPDIR to a directory with room",
                     spill->directory ? spill->directory : "/tmp", strerror(spill->error));
    return false;
}

static bool find_gifts(struct slicing *slicing, struct pz_tracker *tracker)
{
    if (!tracker->subject.has_gifts)
        return true;
    slicing->job.plays++;
    return play(slicing, &tracker->gift_sink);
}

static PyObject *finish(struct slicing *slicing, PyObject *contents)
{
    pz_classifier_free(&slicing->classifier.classifier);
    pz_ids_free(&slicing->ids);
    pz_spill_free(&slicing->spill);
    return pz_job_finish(&slicing->job, contents);
}

/* ---- Surveys ---- */

static bool play_survey(struct slicing *slicing, struct pz_survey *survey)
{
    bool ok = find_gifts(slicing, &survey->tracker) && play(slicing, &survey->tracker.sink);
    while (ok && pz_survey_needs_replay(survey)) {
        slicing->job.plays++;
        ok = play(slicing, &survey->tracker.sink);
    }
    return ok;
}

PyObject *pz_py_survey(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *reading, *scope;
    struct pz_subject subject;
    int is_of_own_values, keeps_numbers_apart;
    if (!PyArg_ParseTuple(args, "OO&Opp", &reading, parse_subject, &subject, &scope,
                          &is_of_own_values, &keeps_numbers_apart))
        return NULL;
    PyObject *tally = PyObject_CallNoArgs((PyObject *)&pz_tally_type);
    if (!tally)
        return NULL;
    struct slicing slicing = {0};
    struct pz_survey survey;
    bool ok = start(&slicing, reading, scope, Py_None);
    pz_survey_init(&survey, &slicing.job.reader.catalog, subject, &slicing.spill);
    survey.scope = slicing.scope;
    survey.is_of_own_values = is_of_own_values;
    survey.tally = &((struct pz_py_tally *)tally)->tally;
    survey.tally->keeps_numbers_apart = keeps_numbers_apart;
    PyObject *contents = NULL;
    if (ok && play_survey(&slicing, &survey))
        contents = Py_BuildValue("NIO", pz_bytes_of(&survey.tracker.keys, 1), survey.traits, tally);
    Py_DECREF(tally);
    PyObject *result = finish(&slicing, contents);
    pz_survey_free(&survey);
    return result;
}

/* ---- Labels ---- */

static bool play_labels(struct slicing *slicing, struct pz_labels *labels)
{
    bool has_output = labels->lists_ids || labels->grows_trees;
    slicing->job.plays += has_output;
    if (!find_gifts(slicing, &labels->marker) || !play(slicing, &labels->marker.sink))
        return false;
    if (!has_output)
        return true;
    bool ok = find_gifts(slicing, &labels->sorter) && play(slicing, &labels->sorter.sink);
    while (ok && pz_labels_need_replay(labels)) {
        slicing->job.plays++;
        ok = play(slicing, &labels->sorter.sink);
    }
    return ok;
}

static PyObject *items_at(const void *from, size_t at)
{
    const struct pz_summary *summary = from;
    const struct pz_items *items = pz_vector_at(&summary->nodes, struct pz_node *, at)->notes;
    return items ? Py_BuildValue("dKK", items->items, (unsigned long long)items->calls,
                                 (unsigned long long)items->total_ns)
                 : Py_NewRef(Py_None);
}

PyObject *pz_py_label(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *reading, *scope, *classifier;
    struct pz_subject labelled, items;
    uint8_t label_of_unset;
    int only_outermost, lists_ids, grows_trees;
    unsigned long long old_before_ns;
    if (!PyArg_ParseTuple(args, "OO&OO!bO&(ppp)K", &reading, parse_subject, &labelled, &scope,
                          &PyTuple_Type, &classifier, &label_of_unset, parse_subject, &items,
                          &only_outermost, &lists_ids, &grows_trees, &old_before_ns))
        return NULL;
    struct slicing slicing = {0};
    struct pz_labels labels;
    bool ok = start(&slicing, reading, scope, classifier);
    pz_labels_init(&labels, &slicing.job.reader.catalog, labelled, items, &slicing.spill);
    labels.classifier = &slicing.classifier.classifier;
    labels.label_of_unset = label_of_unset;
    labels.scope = slicing.scope;
    labels.takes_only_outermost = only_outermost;
    labels.lists_ids = lists_ids;
    labels.grows_trees = grows_trees;
    labels.old_before_ns = old_before_ns;
    PyObject *contents = NULL;
    if (ok && play_labels(&slicing, &labels))
        contents = Py_BuildValue("y#NNNN", labels.is_own_label,
                                 (Py_ssize_t)sizeof labels.is_own_label, pz_ids_object(&labels.ids),
                                 pz_ids_object(&labels.old_ids), pz_summary_object(&labels.summary),
                                 pz_list_of(labels.summary.nodes.count, items_at, &labels.summary));
    PyObject *result = finish(&slicing, contents);
    pz_labels_free(&labels);
    return result;
}

/* ---- Streams ---- */

struct python_stream {
    struct pz_stream stream;
    PyObject *take;
};

/* Replay runs without the GIL, so an exception stays set until it has stopped. */
static bool take_batch(struct pz_stream *stream)
{
    PyGILState_STATE state = PyGILState_Ensure();
    PyObject *result = NULL;
    if (!PyErr_Occurred())
        result =
            PyObject_CallFunction(((struct python_stream *)stream)->take, "NI",
                                  pz_bytes_of(&stream->batch, 1), stream->tracker.catalog->events);
    bool ok = result != NULL;
    Py_XDECREF(result);
    PyGILState_Release(state);
    return ok;
}

PyObject *pz_py_stream(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *reading, *scope, *classifier;
    struct pz_subject subject;
    struct python_stream given;
    if (!PyArg_ParseTuple(args, "OO&OOO", &reading, parse_subject, &subject, &scope, &classifier,
                          &given.take))
        return NULL;
    struct slicing slicing = {0};
    struct pz_stream *stream = &given.stream;
    bool ok = start(&slicing, reading, scope, classifier);
    pz_stream_init(stream, &slicing.job.reader.catalog, subject, &slicing.spill);
    stream->scope = slicing.scope;
    stream->classifier = classifier == Py_None ? NULL : &slicing.classifier.classifier;
    stream->take = take_batch;
    ok = ok && find_gifts(&slicing, &stream->tracker) && play(&slicing, &stream->tracker.sink) &&
         pz_stream_flush(stream);
    PyObject *result = finish(&slicing, ok ? Py_NewRef(Py_None) : NULL);
    pz_stream_free(stream);
    return result;
}
