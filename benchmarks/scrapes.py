"""What a scrape of `perfzone serve` costs, as a running recording grows and its workers pile up."""

import argparse
import re
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

from measuring import PERFZONE, scratch

PROGRAM = """
import os, sys
import perfzone as pz

def work(calls):
    for number in range(calls // 100):
        with pz.zone("request", route=f"/{number % 20}", method="GET"):
            for _ in range(99):
                with pz.zone("step"):
                    pass

for line in sys.stdin:
    calls, workers = map(int, line.split())
    work(calls)
    for _ in range(workers):
        if not (pid := os.fork()):
            work(200)
            os._exit(0)
        os.waitpid(pid, 0)
    print(flush=True)
"""
NEW_CALLS = 10_000  # between two scrapes
SCRAPES = 5

_open = urllib.request.build_opener(urllib.request.ProxyHandler({})).open


def measure(directory, options, stages):
    recording = Path(directory, "rec")
    run = [*PERFZONE, "run", "-o", recording, *options, "--", sys.executable, "-c", PROGRAM]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(run, text=True, **pipes) as program:
        made = 0

        def work(calls, workers=0):
            nonlocal made
            print(calls, workers, file=program.stdin, flush=True)
            program.stdout.readline()
            made += calls + 200 * workers

        def scrape():
            """Returns its seconds, once it has every call."""
            while True:
                start = time.perf_counter()
                text = _open(url).read().decode()
                seconds = time.perf_counter() - start
                counts = re.findall(r'zone_calls_total{kind="cpu",.*} (.+)', text)
                counted = sum(map(float, counts))
                assert counted <= made
                if counted == made:
                    return seconds

        work(NEW_CALLS)
        serve = [*PERFZONE, "serve", recording, "--port", "0"]
        with subprocess.Popen(serve, stderr=subprocess.PIPE, text=True) as server:
            try:
                url = server.stderr.readline().split()[-1]
                for name, calls, workers in stages:
                    work(calls, workers)
                    scrape()
                    seconds = []
                    for _ in range(SCRAPES):
                        work(NEW_CALLS)
                        seconds.append(scrape())
                    status = Path(f"/proc/{server.pid}/status").read_text()
                    peak_mib = int(re.search(r"VmHWM:\s+(\d+)", status)[1]) / 1024
                    print(f"  {name:28} {min(seconds) * 1000:6.0f} ms {peak_mib:6.0f} MiB")
            finally:
                server.terminate()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=10_000_000)
    parser.add_argument("--workers", type=int, default=2000)
    arguments = parser.parse_args()
    stages = [
        ("at the start", 0, 0),
        (f"after {arguments.calls:,} calls", arguments.calls, 0),
        (f"and {arguments.workers:,} ended workers", 0, arguments.workers),
    ]
    for options in ([], ["--max-total", "64M"]):
        print("run", *options)
        with scratch() as directory:
            measure(directory, options, stages)


if __name__ == "__main__":
    main()
