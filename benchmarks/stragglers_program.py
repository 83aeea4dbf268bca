"""The scenes of stragglers.py that are in Python. The arguments are a scene and a seed.

Each makes calls of `step`, of which one in twenty is slow. Another thread or process has a zone
`work`, which either holds those up or only seems to.
"""

import asyncio
import concurrent.futures
import contextlib
import multiprocessing
import queue
import random
import socket
import subprocess
import sys
import threading
import time

import perfzone as pz

STEPS, SLOW_EVERY = 200, 20
FORK = multiprocessing.get_context("fork")


def durations(slow_s=0.04, steps=STEPS, slow_every=SLOW_EVERY):
    phase = random.randrange(slow_every // 2, slow_every)
    return [
        slow_s * random.uniform(0.9, 1.1) if step % slow_every == phase else 0.001
        for step in range(steps)
    ]


def compute(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        pass


def work(seconds):
    with pz.zone("work", size=round(seconds * 1e6)):
        with pz.zone("read"):
            time.sleep(seconds)
        with pz.zone("decode"):
            compute(0.0002)
    return seconds


def started(function, *arguments, kind=threading.Thread):
    worker = kind(target=function, args=arguments, daemon=True)
    worker.start()
    return worker


# ---- The slow calls wait for `work` ----


def joined():
    for seconds in durations():
        with pz.zone("step"):
            threads = [started(work, each) for each in (0.001, seconds, 0.001)]
            for thread in threads:
                thread.join()


def prefetching_thread():
    results = queue.Queue(2)
    started(lambda: [results.put(work(seconds)) for seconds in durations()])
    for _ in range(STEPS):
        with pz.zone("step"):
            results.get()
        time.sleep(0.003)


def pool():
    with FORK.Pool(3) as workers:
        for seconds in durations():
            with pz.zone("step"):
                workers.map(work, [0.001, seconds, 0.001])


def executor():
    with concurrent.futures.ProcessPoolExecutor(2, FORK) as workers:
        for seconds in durations():
            with pz.zone("step"):
                workers.submit(work, seconds).result()


def awaited_executor():
    async def main(workers):
        for seconds in durations():
            with pz.zone("step"):
                await asyncio.get_running_loop().run_in_executor(workers, work, seconds)

    with concurrent.futures.ProcessPoolExecutor(2, FORK) as workers:
        asyncio.run(main(workers))


def child():
    source = (
        "import sys, time, perfzone as pz\nwith pz.zone('work'): time.sleep(float(sys.argv[1]))"
    )
    for seconds in durations(0.2, steps=40, slow_every=4):
        with pz.zone("step"):
            subprocess.run([sys.executable, "-c", source, str(seconds)], check=True)


def serve(listener, handle):
    connection, _ = listener.accept()
    while request := connection.recv(100):
        handle(float(request))
        connection.send(b".")


def connect(handle, kind):
    listener = socket.create_server(("127.0.0.1", 0))
    started(serve, listener, handle, kind=kind)
    return socket.create_connection(listener.getsockname())


def ask(connection, seconds):
    connection.send(str(seconds).encode())
    connection.recv(1)


def server():
    connection = connect(work, FORK.Process)
    for seconds in durations():
        with pz.zone("step"):
            ask(connection, seconds)


def loader(batch_size=4, has_item_zones=False):
    import torch

    class Items(torch.utils.data.Dataset):
        def __init__(self):
            self.seconds = durations(0.1, STEPS * batch_size, SLOW_EVERY * batch_size + 1)

        def __len__(self):
            return len(self.seconds)

        def __getitem__(self, index):
            with pz.zone("work") if has_item_zones else contextlib.nullcontext():
                compute(self.seconds[index] / 2)
                return torch.zeros(3, 32, 32)

        def __getitems__(self, indices):
            with contextlib.nullcontext() if has_item_zones else pz.zone("work"):
                return [self[index] for index in indices]

    batches = iter(torch.utils.data.DataLoader(Items(), batch_size, num_workers=2))
    for _ in range(STEPS):
        with pz.zone("step"):
            next(batches)
        time.sleep(0.003)


def loader_of_items():
    loader(has_item_zones=True)


# ---- They do not ----


def beside(wait, kind=threading.Thread):
    """`work` is slow in just the slow calls, and ends just before they do."""
    orders = FORK.SimpleQueue()
    started(lambda: [work(seconds) for seconds in iter(orders.get, None)], kind=kind)
    for seconds in durations():
        with pz.zone("step"):
            orders.put(seconds)
            wait(seconds + 0.001)


def beside_sleep():
    beside(time.sleep)


def beside_work():
    beside(compute, FORK.Process)


def beside_socket():
    connection = connect(time.sleep, FORK.Process)
    beside(lambda seconds: ask(connection, seconds), FORK.Process)


def beside_timer():
    """The wait is one that another thread could end, and `work` ends at about the same time."""
    beside(lambda seconds: threading.Event().wait(seconds * random.uniform(0.8, 1.2)))


def busy_threads():
    def churn():
        while True:
            work(random.expovariate(1 / 0.01))

    for _ in range(8):
        started(churn)
    for seconds in durations():
        with pz.zone("step"):
            threading.Event().wait(seconds)


def same_lock():
    """A thread with no zone keeps a lock, in a way that leaves no trace of its holder."""
    lock = threading.Lock()

    def take(zone):
        with pz.zone(zone):
            lock.acquire()
            lock.release()

    for seconds in durations():
        lock.acquire()
        threading.Timer(seconds, lock.release).start()
        fellow = started(take, "work")
        take("step")
        fellow.join()


def same_gil():
    def hog(seconds):
        time.sleep(0.0005)
        sum(range(round(seconds * 5e7)))

    def nap(zone, seconds):
        with pz.zone(zone):
            time.sleep(seconds)

    for seconds in durations():
        threads = [started(nap, "work", 0.001), started(hog, seconds)]
        nap("step", 0.001)
        for thread in threads:
            thread.join()


def idle_worker():
    """Its zone is its wait for the next job, which the slow call hands over as it ends."""
    jobs = FORK.SimpleQueue()

    def take_jobs():
        while True:
            with pz.zone("work"):
                jobs.get()

    started(take_jobs, kind=FORK.Process)
    for seconds in durations():
        with pz.zone("step"):
            threading.Event().wait(seconds)
            jobs.put(None)
            time.sleep(0.0003)


def client():
    listener = socket.create_server(("127.0.0.1", 0))

    def make_requests():
        connection = socket.create_connection(listener.getsockname())
        for seconds in durations():
            with pz.zone("work"):
                ask(connection, seconds)

    started(make_requests, kind=FORK.Process)
    connection, _ = listener.accept()
    while request := connection.recv(100):
        with pz.zone("step"):
            threading.Event().wait(float(request))
            connection.send(b".")
            compute(0.0003)


def parent():
    def step(seconds):
        with pz.zone("step"):
            threading.Event().wait(seconds)

    with pz.zone("main"):
        for seconds in durations(steps=40, slow_every=4):
            with pz.zone("work"):
                started(step, seconds, kind=FORK.Process).join()


if __name__ == "__main__":
    random.seed(int(sys.argv[2]))
    globals()[sys.argv[1]]()
