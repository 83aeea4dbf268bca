"""What the two shops and their load share."""

import functools
import hashlib
import os
import time

POOL_SIZE = 4
REINDEX_SECONDS = 0.06
DELAY_SECONDS = 0.04

# Orders are numbered in thousands. Those of the first are ordinary, and the others have a fault.
ORDERS_OF_A_KIND = 1000
FIRST_ORDER = {"n+1": 1000, "slow-query": 2000, "upstream": 3000, "blocked-loop": 4000}


def has_fault(order, plant):
    return 0 <= order - FIRST_ORDER[plant] < ORDERS_OF_A_KIND


def needs_signature(order):
    return has_fault(order, "blocked-loop")


def sign(order):
    digest = str(order).encode()
    deadline = time.thread_time() + DELAY_SECONDS
    while time.thread_time() < deadline:
        digest = hashlib.pbkdf2_hmac("sha256", digest, b"shop", 1000)
    return digest.hex()


@functools.cache
def tax_table():
    """Each worker builds it for its first request."""
    return [1 + region % 20 / 100 for region in range(int(os.environ["SHOP_TAX_REGIONS"]))]
