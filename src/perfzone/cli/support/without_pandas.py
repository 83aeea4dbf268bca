"""Keeps pandas out of the command's own process.

If pandas is installed, PyArrow loads it just to ask whether a list or an array is one of its types.
That takes longer than reading a million calls, and no command uses pandas.
"""

import sys


class _Refusal:
    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("the perfzone command does without pandas", name=name)


def refuse_pandas() -> None:
    sys.meta_path.insert(0, _Refusal)
