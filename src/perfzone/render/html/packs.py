"""Compresses the parts of the page's data that are needed only once the reader asks for them."""

import base64
import gzip
import json
from collections.abc import Sequence

from perfzone.render.html.blocks import Block

# Opening one call unpacks all those of its pack.
_ITEMS_IN_A_PACK = 200
_LEVEL = 4  # A higher one takes much longer, and saves little.


def pack(data: object) -> str:
    """For `unpack` in assets/packs.js."""
    text = json.dumps(data, separators=(",", ":"), allow_nan=False)
    return base64.b64encode(gzip.compress(text.encode(), _LEVEL, mtime=0)).decode()


def pack_list(items: Sequence[object]) -> Block:
    """For `itemOf` in assets/packs.js."""
    starts = range(0, len(items), _ITEMS_IN_A_PACK)
    return {
        "length": len(items),
        "each": _ITEMS_IN_A_PACK,
        "packs": [pack(items[start : start + _ITEMS_IN_A_PACK]) for start in starts],
    }
