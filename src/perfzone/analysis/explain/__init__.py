"""Why a zone's slow calls were slow.

queries/explain.py reads the recording, and takes its calls through these modules in turn:

    reading      makes sets of calls, which may be samples, of the rows that `sifting` leaves
    calls        holds one such set, and describes it with the help of `series`
    tail         divides them into the slow and the typical
    sampled      chooses those whose stack samples analysis/lines is to compare
    accounts     says where each of a sample of those spent its time, as `times` divides it
    suspects     finds and words each way of spending time that may be a cause
    details      words those that are one statement or upstream, whose line `callers` adds
    concurrency  does so for waits, if samples saw another thread or task hold the call up
    waits        lists the stretches in which a slow call may have waited for others
    links        decides which zone of another thread or process each of those was for
    stragglers   makes suspects of those zones, whose slow calls `straggler_tags` tells by a tag
    breakdown    keeps the suspects that fill enough of the `gap` between slow and typical
    clues        sums up those and the samples, for what follows
    features     lists what else is known of each call: its tags, process, CPU and counters
    usage        says how much time a call's allocations, reads and writes can have cost at most
    predictors   chooses the features that go with the slow calls, by their `splits` and their `fit`
    partners     finds the tags that act together with a chosen one
    associations words those features as causes, and `resources` those of memory and I/O
    patterns     finds and words `bursts`, two modes, and a `succession`'s warm-up, drift and period
    cold_starts  does so for the first calls of each worker
    coincidences says what else happened during a burst
    ranking      puts all the causes in order
    culprits     adds what analysis/withheld finds behind a wait for a CPU, or behind slow faults
    points       chooses what the verdict tells, and with what it opens
    verdict      puts their sentences together with its own `remarks`, and ranks them
    next_steps   chooses the command with which it ends
    suggestions  gives the advice that is not a command
    repeats      says a finding once, where several zones or groups have it

`allocating_lines` finds where the allocations and collections among the causes were. The sentences
share the wording of `phrases`, and `sizes` knows which tags are the size of an input.

So there are two sorts of cause. A new *part of the time* needs an account in `accounts`, taken out
of the others so that they still add up, and a suspect in `suspects.find_suspects`. A new
*association* needs a feature in `features.list_features`, and a place in `predictors._PREFERENCE`.
If it can cost only so much time, the feature says how much. Either sort needs a `model.Kind`. The
tests and estimators themselves are in analysis/stats.
"""
