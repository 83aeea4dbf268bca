"""A handmade recording of requests that spawn tasks and jobs, and a way to check trees."""

from handmade import AWAITS, TASK_CALL, File


def write_requests(count=2):
    """Each request spawns two overlapping fetches, and a job in which `render` calls `query`.

    The pool's block comes first in the file, so each job is replayed before its spawner.
    """
    file = File()
    pool, loop = file.thread(name="pool"), file.thread(name="loop")
    for number in range(count):
        at = 1000 * number
        own_task = file.task()
        loop.task(own_task)
        request = loop.begin("request", at)
        loop.tag("route", f"/{number}")
        loop.suspend(AWAITS, at + 10)
        fetches = []
        for _ in range(2):
            loop.task(file.task(request))
            loop.begin(TASK_CALL, at + 10)
            loop.begin("fetch", at + 10)
            fetches.append([loop.suspend(AWAITS, at + 10) for _ in range(2)])
        for fetch, task_call in fetches:
            loop.task(fetch["task"])
            loop.resume(task_call, at + 90)
            loop.resume(fetch, at + 90)
            loop.end(at + 90)
            loop.end(at + 90)
        loop.task(own_task)
        loop.resume(request, at + 100)
        loop.end(at + 100)

        pool.task(file.task(request))
        pool.begin(TASK_CALL, at + 20)
        pool.tag("queued_ns", 15)
        pool.begin("render", at + 30)
        pool.call("query", at + 40, at + 45)
        pool.end(at + 60)
        pool.end(at + 70)
    return file.load()


def paths(nodes, above=""):
    """The number of calls on each path of a JSON tree. A spawned zone has a + before its name."""
    found = {}
    for node in nodes:
        path = f"{above}/{'+' * node['spawned']}{node['name']}"
        found |= {path: node["calls"]} | paths(node["children"], path)
    return found
