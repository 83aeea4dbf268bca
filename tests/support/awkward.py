"""Names that are hard to keep as plain text, and a recording that uses them everywhere."""

import threading

import perfzone as pz

AWKWARD = [
    *('"quoted"', "a,b", "new\nline", "nul\0a", "nul\0b", "\x1b[2J", "🙂", "\ud800", "\udfff"),
    *("</script>", "[bold]", "=1+1", "back\\slash", "x" * 10_000, "x" * 10_001),
]


def record_awkward_names():
    with pz.record("awkward") as rec:
        pz.frame()
        for name in AWKWARD:
            with pz.zone(name, **{name[-200:]: name[-200:]}):
                pz.add_gpu_zone(name, 0, 1, queue=name)
        thread = threading.Thread(target=pz.zone("named")(lambda: None), name='"\n\ud800</script>')
        thread.start()
        thread.join()
        pz.frame()
    return rec
