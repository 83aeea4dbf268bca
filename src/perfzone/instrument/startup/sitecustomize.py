"""Loads perfzone as Python starts. --zone and --auto put this directory on PYTHONPATH."""

import os
import sys


def _start() -> None:
    here = os.path.dirname(__file__)
    sys.path[:] = [entry for entry in sys.path if entry != here]
    this = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")  # the one that this hides
    except ImportError as error:
        if error.name != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", this)
        _load_perfzone()


def _load_perfzone() -> None:
    try:
        __import__("perfzone")
    except ImportError:
        return  # the program has started some other Python


_start()
