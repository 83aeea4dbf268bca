"""Makes PyArrow start sooner and take less memory, in a command that reads calls.

A program that uses perfzone as a library keeps its own settings.
"""

import os
import sys


class _PandasRefusal:
    """If pandas is installed, PyArrow loads it just to ask whether a list is one of its types.

    That takes longer than reading a million calls, and no command uses pandas.
    """

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("the perfzone command does without pandas", name=name)


def refuse_pandas() -> None:
    sys.meta_path.insert(0, _PandasRefusal)


def use_system_allocator() -> None:
    """PyArrow's own keeps tens of MiB that have been freed. Child processes would inherit this."""
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
