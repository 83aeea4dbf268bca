"""%%perfzone in a real Jupyter kernel, which is reached only through its sockets."""

import html
import os
import sys

import pytest
from helpers import needs

FOOTPRINT = """
import gc, os, sys
gc.collect()
print(os.listdir(os.environ["TMPDIR"]), sorted(os.environ), len(gc.callbacks),
      [line for line in open("/proc/self/maps") if ".pzr" in line],
      [entry for entry in os.scandir("/proc/self/fd") if ".pzr" in os.path.realpath(entry)])
"""


class Kernel:
    def __init__(self, manager, client):
        self.manager, self.client = manager, client

    def run(self, cell, *, interrupt_at=None):
        """What the cell printed, displayed, gave and raised."""
        outputs = {"stream": [], "display_data": [], "execute_result": [], "error": []}

        def note(message):
            outputs.get(message["msg_type"], []).append(message["content"])
            if interrupt_at and interrupt_at in message["content"].get("text", ""):
                self.manager.interrupt_kernel()

        reply = self.client.execute_interactive(
            cell, output_hook=note, timeout=120, stop_on_error=False
        )
        return {
            "printed": "".join(each["text"] for each in outputs["stream"]),
            "shown": [each["data"] for each in outputs["display_data"] + outputs["execute_result"]],
            "raised": reply["content"].get("ename"),
        }


@pytest.fixture
def kernel(tmp_path):
    from jupyter_client.manager import KernelManager

    (tmp_path / "tmp").mkdir()
    # It uses Unix sockets, as a TCP port could be taken between being chosen and being bound.
    connection_file = str(tmp_path / "kernel.json")
    manager = KernelManager(transport="ipc", ip="socket", connection_file=connection_file)
    manager.kernel_spec.argv[0] = sys.executable
    places = {"TMPDIR": str(tmp_path / "tmp"), "IPYTHONDIR": str(tmp_path / "ipython")}
    manager.start_kernel(env={**os.environ, **places})
    client = manager.client()
    try:
        client.start_channels()
        client.wait_for_ready(120)
        kernel = Kernel(manager, client)
        assert not kernel.run("%load_ext perfzone\nimport time, perfzone as pz")["raised"]
        yield kernel
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


@needs("ipykernel")
def test_a_cell_run_twice_and_interrupted_once_keeps_its_runs_apart_and_leaks_nothing(kernel):
    cell = "%%perfzone\nfor _ in range(25):\n    with pz.zone('step'): pass\n6 * 7"
    before = kernel.run(FOOTPRINT)["printed"]
    assert before.startswith("[] ")
    first = kernel.run(cell)
    stopped = kernel.run(
        # It sleeps in short spells, as Python can miss a signal that comes just before one begins.
        "%%perfzone\nwith pz.zone('long'):\n  print('now', flush=True)\n"
        "  while True: time.sleep(0.01)",
        interrupt_at="now",
    )
    second = kernel.run(cell)
    for report, value in (first["shown"], second["shown"]):
        assert report["text/plain"].startswith("26 calls of 2 zones")
        assert '"name":"step"' in html.unescape(report["text/html"])
        assert value == {"text/plain": "42"}
    assert stopped["raised"] == "KeyboardInterrupt"
    assert "1 call of long" in stopped["shown"][0]["text/plain"]
    assert kernel.run(FOOTPRINT)["printed"] == before


@needs("ipykernel")
def test_the_magics_options_and_the_rich_displays(kernel):
    kernel.run("def earlier(): time.sleep(0.001)")
    cell = "def now(): earlier()\nfor _ in range(30): now()"
    for options in ("--zone __main__:earlier --zone __main__:now", "--auto"):
        (report,) = kernel.run(f"%%perfzone rec --table {options}\n{cell}")["shown"]
        assert "__main__:earlier</" in report["text/html"].replace("<td", "</")
        assert "  __main__:now " in report["text/plain"]
    for code, words in [
        ("rec", "<iframe"),
        ("rec.report()", "<table"),
        ("rec.explain('__main__:now')", " is typical."),
    ]:
        assert words in kernel.run(code)["shown"][0]["text/html"]
    for options, words in (("--fast", "unrecognized"), ("-e page-fualts", "page-faults")):
        refused = kernel.run(f"%%perfzone {options}\nprint('ran')")
        assert (refused["raised"], words in refused["printed"]) == ("UsageError", True)
        assert "ran" not in refused["printed"].split()
