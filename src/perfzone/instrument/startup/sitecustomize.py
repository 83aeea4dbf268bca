"""Loads perfzone as Python starts. Options such as --zone put this directory on PYTHONPATH.

Every Python that the program starts runs this, so it keeps to what Python 2 can run too.
"""

import os
import sys


def _start():  # type: () -> None
    """Run any other sitecustomize, which this one hides, and then load perfzone."""
    here = os.path.dirname(__file__)
    sys.path[:] = [entry for entry in sys.path if entry != here]
    this_module = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ImportError as error:
        if getattr(error, "name", "sitecustomize") != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", this_module)
        _load_perfzone()


def _load_perfzone():  # type: () -> None
    try:
        __import__("perfzone")
    except ImportError:
        return  # The program has started some other Python, which has no perfzone.


_start()
