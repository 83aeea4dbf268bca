"""A handmade job that has a little of everything that the HTML page shows, with known times.

Three ranks draw FRAMES frames. In each frame a rank makes these calls:

    step
      work
        parse   tagged with `tokens` and `kind`; 2 ms, and 1 ms for each 1,000 tokens
        draw    about 3 ms
      wait      until the last rank has finished its work

A call of `parse` has about 1,000 tokens, but on SLOW_RANK it has over 12,000 in SLOW_FRAMES.
Beside each frame, rank 0's thread "loop" serves a `request` that spawns a task to call `fetch`.
"""

import os
import random
from pathlib import Path

from handmade import AWAITS, SHARED, TASK_CALL, File
from handmade_stacks import MS, Samples

RANKS, FRAMES, SLOW_RANK = 3, 200, 2
SLOW_FRAMES = range(7, FRAMES, 10)
BUDGET = "16.6ms"  # which the slow frames are over, and no others

_SOURCE = """\
def step(text):
    tree = parse(text)
    draw(tree)
    world.barrier()

def parse(text):
    tokens = split(text)
    return [resolve(token) for token in tokens]
"""


def tokens_of(rank, frame):
    if rank == SLOW_RANK and frame in SLOW_FRAMES:
        return 12_000 + 100 * frame
    return 900 + (37 * frame + 71 * rank) % 200


def parse_ns(rank, frame):
    return 2 * MS + 1000 * tokens_of(rank, frame)


class _Rank:
    def __init__(self, rank, source):
        self.rank, self.source = rank, source
        self.file = File(pid=100 + rank)
        self.file.properties = [f"rank={rank} {RANKS}", "host=node", "command=python\0job.py"]
        self.main, self.shared = self.file.thread(0, "MainThread"), self.file.thread(SHARED)
        self.samples = Samples(self.file)
        self.rng = random.Random(rank)

    def sample(self, from_ns, to_ns, *places, **more):
        stack = [(self.source, line, function) for line, function in places]
        self.samples.fill(self.main, from_ns, to_ns, stack, **more)

    def work(self, frame, start_ns):
        """Begins the frame's step, and returns when its work ends."""
        tokens = tokens_of(self.rank, frame)
        parsed_ns = start_ns + parse_ns(self.rank, frame)
        drawn_ns = parsed_ns + 3 * MS + self.rng.randrange(100_000)
        self.shared.frame(frame, start_ns)
        for zone in ("step", "work", "parse"):
            self.main.begin(zone, start_ns)
        self.main.tag("tokens", tokens)
        self.main.tag("kind", ("text", "code", "table")[frame % 3])
        self.main.end(parsed_ns)
        self.main.call("draw", parsed_ns, drawn_ns)
        self.main.end(drawn_ns)
        self.sample(start_ns, start_ns + 2 * MS, (2, "step"), (7, "parse"))
        self.sample(start_ns + 2 * MS, parsed_ns, (2, "step"), (8, "parse"))
        self.sample(parsed_ns, drawn_ns, (3, "step"))
        return drawn_ns

    def wait(self, from_ns, to_ns):
        """Ends the step."""
        self.main.begin("wait", from_ns)
        self.main.count(0, to_ns - from_ns)  # It is off the CPU.
        self.main.end(to_ns)
        self.main.end(to_ns)
        self.sample(from_ns, to_ns, (4, "step"), waiting="socket", on="10.0.0.1:5000")


def _serve(file, loop, frame, start_ns):
    fetched_ns = start_ns + 4 * MS + 1000 * (frame % 50)
    own_task = file.task()
    loop.task(own_task)
    request = loop.begin("request", start_ns)
    loop.tag("route", "/items" if frame % 2 else "/users")
    loop.suspend(AWAITS, start_ns + MS // 2)
    loop.task(file.task(request, "fetcher"))
    loop.begin(TASK_CALL, start_ns + MS // 2)
    loop.call("fetch", start_ns + MS // 2, fetched_ns)
    loop.end(fetched_ns)
    loop.task(own_task)
    loop.resume(request, fetched_ns)
    loop.end(fetched_ns + MS // 2)


def write_job(directory):
    """Writes the recording as `directory`, and the program's source beside it."""
    source = Path(directory).absolute().with_name("job.py")
    source.write_text(_SOURCE)
    os.utime(source, (0, 0))  # The page does not show a file that has changed since the run.
    ranks = [_Rank(rank, str(source)) for rank in range(RANKS)]
    loop = ranks[0].file.thread(name="loop")
    now_ns = MS
    for frame in range(FRAMES):
        arrivals_ns = [rank.work(frame, now_ns) for rank in ranks]
        _serve(ranks[0].file, loop, frame, now_ns)
        now_ns = max(arrivals_ns) + 50_000
        for rank, arrival_ns in zip(ranks, arrivals_ns, strict=True):
            rank.wait(arrival_ns, now_ns - 1)
    for rank in ranks:
        rank.shared.frame(FRAMES, now_ns)
        rank.samples.write(directory)
