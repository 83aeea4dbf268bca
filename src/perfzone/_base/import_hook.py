"""Sets up an integration with a library if and when the program loads that library."""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType

# The functions to call for each library that has not been loaded yet.
_waiting: "dict[str, list[Callable[[ModuleType], object]]]" = {}


def integrate_when_loaded(library: str, integration: str) -> None:
    """Call `install()` of the module `integration`, now or once `library` has been imported."""
    call_when_loaded(library, lambda _: __import__(integration, fromlist=["install"]).install())


def call_when_loaded(library: str, function: "Callable[[ModuleType], object]") -> None:
    """Call the function with the module `library`, now or once that has been imported."""
    if library in sys.modules:
        _install(library, function)
        return
    _waiting.setdefault(library, []).append(function)
    if _Finder not in sys.meta_path:
        sys.meta_path.insert(0, _Finder)


def stop_waiting(library: str) -> None:
    """Cancel all that waits for the library, if it has still not been imported."""
    _waiting.pop(library, None)


def _install(library: str, function: "Callable[[ModuleType], object]") -> None:
    try:
        function(sys.modules[library])
    except Exception as error:  # Another version of the library is no reason to stop the program.
        print(f"perfzone: cannot work with this {library}: {error!r}", file=sys.stderr)


class _Finder:
    """An entry for sys.meta_path that leaves the search to later ones, and hooks their loader."""

    @staticmethod
    def find_spec(
        name: str, path: "Sequence[str] | None", target: "ModuleType | None" = None
    ) -> "ModuleSpec | None":
        if name not in _waiting:
            return None
        later_finders = sys.meta_path[sys.meta_path.index(_Finder) + 1 :]
        for finder in later_finders:
            if not hasattr(finder, "find_spec"):
                continue
            if spec := finder.find_spec(name, path, target):
                if hasattr(spec.loader, "exec_module"):
                    _install_after_loading(name, spec)
                return spec
        return None


def _install_after_loading(library: str, spec: "ModuleSpec") -> None:
    """Override exec_module on the spec's loader, for one call, to install the integration too."""
    attributes = getattr(spec.loader, "__dict__", None)
    # A loader that is a class is shared by every module that it loads, and is left alone.
    if not isinstance(attributes, dict):
        return
    execute = getattr(spec.loader, "exec_module")  # noqa: B009

    def execute_and_integrate(module: "ModuleType") -> None:
        attributes.pop("exec_module", None)
        execute(module)
        if module.__name__ != library:
            return
        for function in _waiting.pop(library, ()):
            _install(library, function)

    attributes.setdefault("exec_module", execute_and_integrate)
