/* Two sinks that choose calls by a value which they inherit, and add them up in groups.
 *
 * A call's value is known only when it ends, which is after the calls that inherit it. So a first
 * replay, into `marker`, notes each call's own label. A second, into `sorter`, passes the labels
 * down as the calls begin. A call is *taken* if it is in the scope and has the label of a group.
 *
 * A call inherits from its parent, or else from its spawner, which may come later in the file. The
 * second replay is then repeated, up to three times.
 */
#ifndef PZ_LABELS_H
#define PZ_LABELS_H

#include "replay/summary.h"
#include "slices/classifier.h"
#include "slices/tracker.h"

/* The totals of those of a node's calls that had items. */
struct pz_items {
    double items;
    uint64_t calls, total_ns;
};

struct pz_labels {
    struct pz_tracker marker; /* Its subject is what is labelled. */
    struct pz_tracker sorter; /* Its subject is how many items a call worked on, if anything. */

    /* These are for the caller to fill in. */
    struct pz_classifier *classifier;
    uint8_t
        label_of_unset; /* of a call that has no value of its own; PZ_NO_LABEL lets it inherit */
    struct pz_call_scope scope;
    int takes_only_outermost; /* the finished calls with a label of their own, and none above */
    int lists_ids, grows_trees;
    uint64_t old_before_ns; /* A taken call that began before this is listed in `old_ids`. */

    bool is_own_label[UINT8_MAX + 1]; /* whether some call has that one */
    struct pz_ids ids, old_ids;
    struct pz_summary
        summary; /* A root's thread is its label, and a node's `notes` are pz_items. */

    struct pz_call_map entries, links;
    uint64_t link_count;
    bool has_guessed, has_changed; /* in the latest replay */
    int replays;
};

void pz_labels_init(struct pz_labels *labels, const struct pz_catalog *catalog,
                    struct pz_subject labelled, struct pz_subject items, struct pz_spill *spill);

/* Call this after each replay into `sorter`. If it returns true, it has discarded the results. */
bool pz_labels_need_replay(struct pz_labels *labels);

void pz_labels_free(struct pz_labels *labels);

#endif
