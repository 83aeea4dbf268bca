"""The options of a recording. This is the only place in Python where one is declared.

The flags of `perfzone run` and of the notebook's magic are made from these declarations.
`pz.record` spells its keywords out for the sake of editors, and a test keeps them equal to these.
The recorder gets the options by the names of their variables, and parses those that it uses.
"""

import os

from perfzone._base.resource_names import ALLOCATED_BYTES
from perfzone.session.option_kinds import (
    Count,
    Directory,
    EventList,
    File,
    List,
    NameList,
    OffSwitch,
    Option,
    Quantity,
    Switch,
    SwitchOrRate,
    Text,
)

# The directory of the sitecustomize module that loads perfzone as Python starts.
_STARTUP = os.path.join(os.path.dirname(os.path.dirname(__file__)), "instrument", "startup")


class Options:
    """All the options of one recording. They are immutable; `choose` and `replace` make them."""

    output = Text(
        "PERFZONE_OUTPUT",
        "A new or empty directory for the recording. Default: a new one here.",
        alias="-o",
        is_keyword=False,
        is_inherited=False,
    )
    events = EventList(
        "PERFZONE_EVENTS",
        "Events and sets to count besides task-clock, page-faults and context-switches, such as "
        "ipc,L1-dcache-load-misses; see `perfzone events`. none records time alone.",
        alias="-e",
    )
    events_file = File("PERFZONE_EVENTS_FILE", "A CSV file with rows of label,event.")
    scope = Text(
        "PERFZONE_SCOPE",
        "process also counts what the other threads do during each call. Default: thread.",
        choices=("thread", "process"),
    )
    counter_sample = Count(
        "PERFZONE_COUNTER_SAMPLE", "Read the named events on a random 1 in this many calls."
    )
    passes = Text(
        "PERFZONE_PASSES",
        "If the CPU cannot count all the events at once, run the program once for each group.",
        choices=("auto",),
        is_keyword=False,
        is_inherited=False,
        is_passed_on=False,
    )
    # Which of those runs this is, counted from 1. `perfzone run` sets it.
    pass_number = Count("_PERFZONE_PASS", is_keyword=False)
    group_size = Count(
        "PERFZONE_GROUP_SIZE", "The most events in one such group. Default: as many as fit."
    )
    strict = Switch("PERFZONE_STRICT", "Exit with status 3 if an event cannot be counted.")
    zones = List(
        "PERFZONE_ZONE",
        "Make zones of the functions that match MODULE:FUNCTION, with wildcards. Repeatable.",
        flag="--zone",
    )
    auto = Switch(
        "PERFZONE_AUTO",
        "Make zones of the program's own functions, but for those too short to measure.",
    )
    requests = Switch(
        "PERFZONE_REQUESTS",
        "Make each request of Django, Flask, Starlette or FastAPI a call of the zone `request`.",
    )
    otel = Switch(
        "PERFZONE_OTEL",
        "Make zones of OpenTelemetry's spans, such as SQL queries, HTTP calls and Celery's tasks.",
    )
    annotations = Switch(
        "PERFZONE_ANNOTATIONS", "Make zones of the program's NVTX ranges and ITT tasks."
    )
    nvtx = Switch(
        "PERFZONE_NVTX", "Also send each call to Nsight, or another tool, as an NVTX range."
    )
    torch = Switch(
        "PERFZONE_TORCH",
        "Make zones of PyTorch's operators, record_function ranges, backward passes, optimizers "
        "and data loaders, and a frame of each training step.",
    )
    capture = List(
        "PERFZONE_CAPTURE",
        "Also record what may be private: url (with its query string), sql (with its literals) or "
        "header:NAME; or shapes, of PyTorch's tensors. Repeatable.",
    )
    gc = OffSwitch("PERFZONE_NO_GC", "Leave out garbage collections.", flag="--no-gc")
    stacks = SwitchOrRate(
        "PERFZONE_STACKS",
        "Sample the stacks this many times a second. Default: about 1000, or fewer if no core is "
        "idle.",
    )
    # The name of the sampler with which the run's processes enrol. Whoever starts one sets it.
    sampler = Text("_PERFZONE_SAMPLER", is_keyword=False)
    only = NameList(
        "PERFZONE_ONLY", "Record only these zones: a name, a short name or wildcards. Repeatable."
    )
    skip_start = Quantity(
        "PERFZONE_SKIP_START",
        "Leave out the calls that begin in the first part of each process, such as 2s.",
    )
    paused = Switch(
        "PERFZONE_PAUSED",
        "Record nothing until `perfzone ctl DIR start`.",
        is_keyword=False,
        is_inherited=False,
    )
    # The recording lasts only while `perfzone attach` has a lock on this byte of the control file.
    # It is random, as a later recording may have the same path.
    attached = Count("_PERFZONE_ATTACHED", is_keyword=False, is_inherited=False)
    max_size = Quantity(
        "PERFZONE_MAX_SIZE",
        "The most that each process's file may take, such as 256M. Older calls then stay as "
        "totals. Default: 1G, or a share of --max-total.",
    )
    max_total = Quantity(
        "PERFZONE_MAX_TOTAL",
        "The most that the whole directory may take, such as 256M. Older calls then stay as "
        "totals for each minute.",
        is_keyword=False,
        is_inherited=False,
        is_passed_on=False,
    )
    keep = Quantity(
        "PERFZONE_KEEP",
        "Remove what is older than this, such as 7d. --max-total is then 1G unless given.",
        is_keyword=False,
        is_inherited=False,
        is_passed_on=False,
    )
    history_by = Text(
        "PERFZONE_HISTORY_BY",
        "The tag by which those totals are kept. Default: a request's route, and a task's name.",
        is_keyword=False,
        is_inherited=False,
        is_passed_on=False,
    )
    append = Switch(
        "PERFZONE_APPEND",
        "Join the recording in the directory of -o, if it has one, as a restarted service should.",
        is_keyword=False,
        is_inherited=False,
        is_passed_on=False,
    )
    # A job that starts again stays in the same recording. `perfzone run` sets it.
    one_attempt = Switch("_PERFZONE_ONE_ATTEMPT", is_keyword=False, is_inherited=False)
    run_id = Text(
        "PERFZONE_RUN_ID",
        "Runs that share an id may record into one directory. Default: the launcher's job, if any.",
        is_keyword=False,
        is_inherited=False,
    )
    local_dir = Directory(
        "PERFZONE_LOCAL_DIR",
        "Write each file here, on the node's own disk, and move it to the recording at exit.",
        is_keyword=False,
    )

    def __init__(self, texts: dict[str, str]) -> None:
        self.texts = texts  # The text of each option's variable, by the option's name.

    @staticmethod
    def choose(**given: object) -> "Options":
        """The options given, with those that are missing or None taken from the environment.

        Raises ValueError for a bad events file, pattern or capture. The recorder checks the rest.
        """
        inherited = {
            name: os.environ.get(option.variable, "") if option.is_inherited else ""
            for name, option in DECLARED.items()
        }
        options = Options(inherited).replace(**given)
        if options.events_file:
            options = _with_events_from_file(options)
        for pattern in options.zone_patterns:
            _check_pattern(pattern)
        if options.capture:
            from perfzone.integrations import capture

            capture.parse(options.capture)
        return options

    def replace(self, **changes: object) -> "Options":
        """A copy with these values. A value of None changes nothing."""
        texts = dict(self.texts)
        for name, value in changes.items():
            if value is not None:
                texts[name] = DECLARED[name].to_text(value)
        return Options(texts)

    @property
    def zone_patterns(self) -> list[str]:
        return [pattern.strip() for pattern in self.zones.split(",") if pattern.strip()]

    @property
    def marks_functions(self) -> bool:
        return self.auto or bool(self.zone_patterns)

    @property
    def needs_early_import(self) -> bool:
        """Whether each Python must load perfzone as it starts, because the program may not."""
        return self.marks_functions or self.requests or self.otel or self.annotations or self.torch

    @property
    def samples_allocations(self) -> bool:
        """Whether the lines that allocate are wanted, which a program with no zones also has."""
        names = {name.strip() for name in self.events.lower().split(",")}
        return bool(self.sampler and names & {"memory", ALLOCATED_BYTES})

    @property
    def named_events(self) -> str:
        """The events to count besides the default ones."""
        return "" if self.events.lower() == "none" else self.events

    def for_recorder(self) -> list[tuple[bytes, bytes]]:
        """The arguments of `_marks.claim`, `start` and `gather`."""
        return [(name.encode(), os.fsencode(text)) for name, text in self._variables().items()]

    def for_children(self) -> dict[str, str]:
        """The environment variables that bring another process into the recording."""
        variables = self._variables()
        path = os.environ.get("PYTHONPATH", "")
        is_loaded_early = self.needs_early_import or self.samples_allocations
        if is_loaded_early and _STARTUP not in path.split(os.pathsep):
            variables["PYTHONPATH"] = _STARTUP + os.pathsep + path if path else _STARTUP
        if self.annotations:
            from perfzone.session import injection

            variables |= injection.receiving_variables()
        return variables

    def _variables(self) -> dict[str, str]:
        return {
            option.variable: self.texts[name]
            for name, option in DECLARED.items()
            if option.is_passed_on
        }


DECLARED = {name: each for name, each in vars(Options).items() if isinstance(each, Option)}


def _with_events_from_file(options: Options) -> Options:
    """The file is read once, here, because the recorder and C programs cannot read it."""
    from perfzone.counting.events_file import read_events_file

    lists = [options.events, read_events_file(options.events_file)]
    return options.replace(events=",".join(filter(None, lists)), events_file="")


def _check_pattern(pattern: str) -> None:
    module, _, function = pattern.partition(":")
    if not module or not function or ":" in function or len(pattern.split()) > 1:
        raise ValueError(
            f"{pattern!r} does not name functions; write MODULE:FUNCTION, as in "
            "'json.decoder:JSONDecoder.decode' or 'mypackage.*:load_*'"
        )
