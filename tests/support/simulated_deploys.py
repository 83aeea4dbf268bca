"""Makes up the requests of one run of a service, with the luck that real runs have."""

import math
import random

from handmade_service import Call

USUAL_MS = 2, 3, 5, 8, 12, 20
ITEMS = "SELECT * FROM items WHERE order_id = ?"
PRODUCT = "SELECT * FROM products WHERE id = ?"
_PHASE_CALLS = 100  # The machine's speed wanders, and forgets itself in about so many calls.


def simulate(seed, count=3000, machine=0.0, change=lambda call, rng: None):
    """The routes are /0 to /5. `change` edits each call, as a deploy would.

    `machine` is the standard deviation of the logarithm of the whole run's speed. It slows each
    route as far as that computes, which is from 50% to all of its time.
    """
    rng = random.Random(seed)
    run_luck = rng.gauss(0, machine)
    route_luck = [rng.gauss(0, 0.01) for _ in USUAL_MS]
    worker_luck = [rng.gauss(0, 0.03) for _ in range(4)]
    stall_starts = rng.sample(range(count), count // 1000)
    stalled = {start + each for start in stall_starts for each in range(10)}
    phase, memory = rng.gauss(0, 0.08), 1 - 1 / _PHASE_CALLS
    calls = []
    for index in range(count):
        phase = memory * phase + rng.gauss(0, 0.08 * math.sqrt(1 - memory**2))
        route, worker = rng.randrange(len(USUAL_MS)), rng.randrange(len(worker_luck))
        luck = (0.5 + route / 10) * (run_luck + phase + worker_luck[worker]) + route_luck[route]
        ms = USUAL_MS[route] * rng.lognormvariate(luck, 0.25)
        inside = [("query", {"statement": statement}, ms / 10) for statement in (ITEMS, PRODUCT)]
        own_ms = 0.8 * ms + (30 if index in stalled else 0)
        call = Call(worker, 10 + 20 * index, own_ms, {"route": f"/{route}", "status": 200}, inside)
        change(call, rng)
        calls.append(call)
    return calls


def slower(factor, route="/2"):
    def change(call, _):
        if route in (None, call.tags["route"]):
            call.ms *= factor
            call.inside = [(zone, tags, ms * factor) for zone, tags, ms in call.inside]

    return change


def more_queries(count, route="/2", share=1):
    def change(call, rng):
        if route in (None, call.tags["route"]) and rng.random() < share:
            call.inside += call.inside[-1:] * count

    return change
