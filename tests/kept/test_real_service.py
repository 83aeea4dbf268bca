"""A real server, sampler and compactor: a slow request keeps its line once it is old."""

import json
import sys
import urllib.request
from concurrent.futures import ThreadPoolExecutor

from helpers import STACKS, TIMEOUT_SECONDS, perfzone, script
from live_sampling import finish, started, wait_until_seen
from service_directory import Service, names, recent_tier_of, step

# Old calls are a sample, of which only each zone's few slowest are certain. So another zone fills
# the blocks, as other requests could be the slower on a busy machine.
PROGRAM = """
    import random, wsgiref.simple_server

    def wait_for_stock():
        sys.stdin.readline()

    def shop(environ, start_response):
        pz.tag(route=environ["PATH_INFO"])
        with pz.zone("stock"):
            wait_for_stock()
        start_response("200 OK", [])
        return []

    server = wsgiref.simple_server.make_server("127.0.0.1", 0, pz.WSGIMiddleware(shop))
    print(server.server_port, flush=True)
    server.handle_request()
    while sys.stdin.readline() == "fill\\n":
        for _ in range(64):
            with pz.zone("step", noise=random.randbytes(1000).hex()):
                pass
        print(flush=True)
"""


def test_an_old_slow_request_still_has_its_line():
    service = Service()
    recording = {"PERFZONE_OUTPUT": "rec", "PERFZONE_RUN_ID": "test", **STACKS}
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with started([sys.executable, script(PROGRAM)], recording) as server:
        port = int(server.stdout.readline())

        def get(path):
            opener.open(f"http://127.0.0.1:{port}{path}", timeout=TIMEOUT_SECONDS).close()

        with ThreadPoolExecutor() as pool:
            slow = pool.submit(get, "/slow")
            try:
                wait_until_seen("wait_for_stock")
            finally:
                print(file=server.stdin, flush=True)
            slow.result()
        with recent_tier_of(size=1):
            for _ in range(7):
                print("fill", file=server.stdin, flush=True)
                assert server.stdout.readline()
                step(service.path)
            while_running = show_slow()
            finish(server)
            step(service.path)
    assert names("rec", "*.kept-*")
    for shown in while_running, show_slow():
        assert "This is one of those, so what else ran meanwhile is not known." in shown["notes"]
        assert "wait_for_stock" in json.dumps(shown["steps"])


def show_slow():
    return json.loads(perfzone("show", "rec", "--where", "route=/slow", "--format", "json").stdout)
