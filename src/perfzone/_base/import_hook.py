"""Sets up an integration with a library if and when the program loads that library."""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType

_waiting: dict[str, str] = {}


def integrate_when_loaded(library: str, integration: str) -> None:
    """Call `install()` of the module `integration`, now or once `library` has been imported."""
    if library in sys.modules:
        _install(library, integration)
        return
    _waiting[library] = integration
    if _Finder not in sys.meta_path:
        sys.meta_path.insert(0, _Finder)


def stop_waiting(library: str) -> None:
    _waiting.pop(library, None)


def _install(library: str, integration: str) -> None:
    try:
        __import__(integration, fromlist=["install"]).install()
    except Exception as error:  # another version of the library is no reason to stop the program
        print(f"perfzone: cannot work with this {library}: {error!r}", file=sys.stderr)


class _Finder:
    """Finds nothing itself, but follows the loading of what the others find."""

    @staticmethod
    def find_spec(
        name: str, path: "Sequence[str] | None", target: "ModuleType | None" = None
    ) -> "ModuleSpec | None":
        if name not in _waiting:
            return None
        later = sys.meta_path[sys.meta_path.index(_Finder) + 1 :]
        specs = (
            other.find_spec(name, path, target) for other in later if hasattr(other, "find_spec")
        )
        spec = next(filter(None, specs), None)
        if spec and hasattr(spec.loader, "exec_module"):
            _follow(name, spec)
        return spec


def _follow(library: str, spec: "ModuleSpec") -> None:
    attributes = getattr(spec.loader, "__dict__", None)
    if not isinstance(attributes, dict):  # a class, shared by every module that it loads
        return
    execute = getattr(spec.loader, "exec_module")  # noqa: B009

    def execute_and_integrate(module: "ModuleType") -> None:
        attributes.pop("exec_module", None)
        execute(module)
        if module.__name__ == library and (integration := _waiting.pop(library, None)):
            _install(library, integration)

    attributes.setdefault("exec_module", execute_and_integrate)
