"""Hooks thread pools, so that each job is linked to the call that submitted it."""

from perfzone import _marks
from perfzone._base.thread_pools import THREAD_POOLS
from perfzone.integrations import patches


def install() -> None:
    """Hook the pools that have been loaded. This is called again as each of the others is."""
    # A link is only right if the steps of the submitting task are seen.
    if _marks.PUBLIC_API_ONLY:
        return
    for module, (name, method) in THREAD_POOLS.items():
        pool = patches.loaded_class(module, name)
        if pool is not None and hasattr(pool, method):
            patches.hook(pool, method, _marks.submit_hook)
