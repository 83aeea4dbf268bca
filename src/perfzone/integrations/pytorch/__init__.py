"""--torch: makes zones of PyTorch's operators and ranges, once the program has imported it.

PyTorch reports those to native/annotations/pytorch.c. This adds a few of its Python functions,
for which it has no range.
"""

from types import FunctionType, ModuleType

from perfzone import _marks
from perfzone._base import import_hook
from perfzone.integrations import capture

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

# For each module, the names of the zones that its functions become.
_FUNCTIONS = {
    "torch.autograd": {"backward": "autograd::backward", "grad": "autograd::grad"},
    "torch.utils.data._utils.fetch": {
        "_MapDatasetFetcher.fetch": "DataLoader.fetch",
        "_IterableDatasetFetcher.fetch": "DataLoader.fetch",
    },
    "torch._dynamo.convert_frame": {"_compile": "torch.compile"},
}

_undoings: "list[Callable[[], object]]" = []


def install() -> None:
    _marks.note("torch", "started")
    import_hook.call_when_loaded("torch", _observe)
    for module in _FUNCTIONS:
        import_hook.call_when_loaded(module, _mark_functions)


def uninstall() -> None:
    for module in ("torch", *_FUNCTIONS):
        import_hook.stop_waiting(module)
    while _undoings:
        _undoings.pop()()


def _observe(torch: ModuleType) -> None:
    # PyTorch has already imported all that this does.
    from perfzone.integrations.pytorch.observer import Observer

    _marks.note("torch", "used")
    if any(getattr(torch.version, platform, None) for platform in ("cuda", "hip", "xpu")):
        _marks.note("torch", "gpu")
    try:
        observer = Observer(torch)
    except (OSError, ValueError) as error:
        _warn(
            f"--torch records no operators, as it cannot check the interface of PyTorch "
            f"{torch.__version__}: {error}. Record with --annotations instead, and put the loop in "
            "torch.autograd.profiler.emit_itt() or emit_nvtx()"
        )
        return
    layout = None
    try:
        layout = observer.find_layout() if capture.shapes else None
    except Exception as error:  # Another version of PyTorch may raise anything.
        _warn(f"shapes are not captured from PyTorch {torch.__version__}: {error}")
    _undoings.append(observer.start(layout))


def _warn(message: str) -> None:
    _marks.warn(message.encode(errors="replace"))


def _mark_functions(module: ModuleType) -> None:
    for path, name in _FUNCTIONS[module.__name__].items():
        function: object = module
        for part in path.split("."):
            function = getattr(function, part, None)
        if isinstance(function, FunctionType):
            _mark(function, name)


def _mark(function: FunctionType, name: str) -> None:
    """The zone goes into the function's own code. PyTorch keeps tables of its functions, and
    torch.compile would compile a wrapper."""
    from perfzone.instrument import markers

    if not markers.can_mark():
        return
    code = function.__code__
    mark = _marks.zone_at(name, code.co_filename, code.co_firstlineno), markers.BY_DECORATOR
    function.__code__ = markers.with_marks(code, [mark, *markers.marks_of(code)])

    def unmark() -> None:
        others = [each for each in markers.marks_of(function.__code__) if each != mark]
        function.__code__ = markers.with_marks(function.__code__, others)

    _undoings.append(unmark)
