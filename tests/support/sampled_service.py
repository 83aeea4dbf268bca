"""Hand-made recordings with stack samples, whose exports and pages have known contents."""

from pathlib import Path

from handmade import SHARED, File
from handmade_stacks import Samples
from helpers import MS

import perfzone as pz
from perfzone.recording.stacks import Frame

PEER = "10.0.0.1:5432"
AWKWARD_FRAMES = [
    ("a;b.py", 1, "one;two"),
    ("new\nline.py", 2, "tab\there 12"),
    ("bad\udcff.py", 3, "</script><b>é"),
]


def record_two_processes():
    """Two requests of 4ms and 10ms, with a second thread, and a process that has no zones."""
    file = File(start_ns=100 * MS)
    file.properties += ["command=python\0app.py\0"]
    thread = file.thread(name="main")
    thread.call("request", 100 * MS, 104 * MS)
    thread.begin("request", 110 * MS)
    thread.call("query", 113 * MS, 120 * MS)
    thread.end(120 * MS)
    shared = file.thread(SHARED)
    shared.frame(0, 100 * MS)
    shared.frame(1, 110 * MS)

    samples = Samples(file)
    samples.start_ns -= 2 * MS  # Python is sampled before it imports perfzone.
    samples.start_wall_ns -= 2 * MS
    samples.name(thread, "python")  # The name that its calls have is preferred.
    samples.name(7, "worker")
    module = "app.py:20 <module>"
    samples.fill(thread, 98 * MS, 100 * MS, ["app.py:1 <module>"])
    samples.fill(thread, 100 * MS, 104 * MS, [module, "app.py:5 parse"])
    samples.fill(thread, 104 * MS, 110 * MS, ["app.py:21 <module>"], "sleep")
    deflate = Frame("/lib/libz.so.1", None, "deflate", is_native=True)
    samples.fill(thread, 110 * MS, 113 * MS, [module, "app.py:6 parse", deflate])
    samples.fill(thread, 113 * MS, 120 * MS, [module, "app.py:9 query"], "socket", PEER)
    samples.fill(7, 100 * MS, 120 * MS, ["pool.py:3 work"], "lock", period_ns=2 * MS)
    samples.write("rec")

    child = Samples(pid=43, start_ns=105 * MS, start_wall_ns=10**18 + 5 * MS)
    child.command = ["python", "child.py"]
    child.name(43, "child")
    child.fill(43, 105 * MS, 115 * MS, ["child.py:2 <module>"])
    child.write("rec")
    return pz.load("rec")


def record_awkward_frames():
    """A process with no zones. Its two suspended tasks overlap each other and their thread."""
    samples = Samples(start_ns=100 * MS)
    samples.name(42, "loop;\n")
    samples.fill(42, 100 * MS, 103 * MS, AWKWARD_FRAMES, "file", "/tmp/a;b\n")
    samples.fill(42, 103 * MS, 104 * MS, [])
    samples.fill(42, 100 * MS, 104 * MS, ["tasks.py:1 first"], "await", task=1)
    samples.fill(42, 101 * MS, 103 * MS, ["tasks.py:2 second"], "await", task=2)
    samples.write("rec")
    return pz.load("rec")


SOURCE = """\
def handle(request):
    rows = parse(request)
    if request.is_large:
\t    rows += fetch("</script><b>")
    return rows
""" + "".join(f"# line {number}\n" for number in range(6, 30))


def record_slow_fetches():
    """Every call parses for 2ms, and one in twenty then waits 20ms for a socket."""
    path = Path("views.py").absolute()
    path.write_text(SOURCE)
    file = File()
    thread = file.thread()
    samples = Samples(file)
    start = ["/usr/lib/python3.12/runpy.py:88 _run_code", (str(path), 28, "<module>")]
    parse = [*start, (str(path), 2, "handle")]
    fetch = [*start, (str(path), 4, "handle"), "/usr/lib/python3.12/socket.py:700 readinto"]
    for number in range(400):
        start_ns = (1 + 30 * number) * MS
        parsed_ns = start_ns + 2 * MS
        end_ns = parsed_ns + (20 * MS if number % 20 == 7 else 0)
        thread.begin("request", start_ns)
        if end_ns > parsed_ns:
            thread.count(0, end_ns - parsed_ns)  # It is off the CPU.
        thread.end(end_ns)
        samples.fill(thread, start_ns, parsed_ns, parse)
        samples.fill(thread, parsed_ns, end_ns, fetch, "socket", PEER)
    samples.write("rec")
    return pz.load("rec")
