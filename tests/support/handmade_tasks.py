"""Writes by hand a service whose requests spawn tasks and jobs. Times are absolute, and in ms.

    service = Service()
    request = service.request(0, route="/a").waits(0.1, 20.1).ends(20.2)
    request.submits(0.05, start=1, end=20).calls("query", 2, 19, statement="SELECT ?")
    recording = service.load()

A thread is idle while none of its tasks runs. A task that runs is on a CPU, unless it `blocks`.
"""

import itertools

import handmade

MS = 10**6
_EDGE = 0.01  # how long a call runs before and after its await
_OFF_CPU, _PREEMPTED = 0, 3  # the events
_CANCELLED = 13 | 2 << 32  # the record


class Task:
    """Each method notes something that it does, and returns the task unless it makes a new one."""

    def __init__(self, service, thread, creator=None, is_job=False):
        self.service, self.thread, self.creator = service, thread, creator
        self.number = 0 if is_job else 2 * next(service.numbers) + 1
        self.record = self.outermost = None
        self.suspended, self.depth, self.blocked_ms = [], 0, 0

    def at(self, ms, action, *arguments):
        """At any one time, a thread leaves a task before it enters another."""
        order = [
            self._count_delay,
            self._suspend,
            self._end,
            self._finish,
            self._start,
            self._resume,
            self._begin,
        ]
        self.service.events.append((round(ms * MS), order.index(action), action, arguments))
        return self

    def waits(self, from_ms, to_ms):
        return self.at(from_ms, self._suspend).at(to_ms, self._resume)

    def calls(self, name, from_ms, to_ms, blocked_ms=0, **tags):
        return self.at(from_ms, self._begin, name, tags).at(to_ms, self._end, blocked_ms)

    def awaits_in(self, name, from_ms, to_ms, **tags):
        return self.calls(name, from_ms, to_ms, **tags).waits(from_ms + _EDGE, to_ms - _EDGE)

    def blocks(self, ms):
        """For so long, between its last probe and its end."""
        self.blocked_ms = ms
        return self

    def wakes_late(self, at_ms, by_ms):
        """The end of its thread's time off the CPU before `at_ms` was a wait for one."""
        return self.at(at_ms, self._count_delay, by_ms)

    def ends(self, ms, is_cancelled=False):
        return self.at(ms, self._finish, is_cancelled)

    def spawns(self, start, end, is_cancelled=False):
        task = Task(self.service, self.thread, self)
        return task.at(start, task._start, handmade.TASK_CALL, {}).ends(end, is_cancelled)

    def submits(self, submitted, start, end):
        job = Task(self.service, self.service.free_thread(start, end), self, is_job=True)
        tags = {"queued_ns": round((start - submitted) * MS)}
        return job.at(start, job._start, handmade.TASK_CALL, tags).ends(end)

    def _count_delay(self, _, ms):
        self.thread.count(_PREEMPTED, round(ms * MS))

    def _enter(self, ns):
        if not self.thread.stack and ns > self.thread.now:
            self.thread.count(_OFF_CPU, ns - self.thread.now)

    def _start(self, ns, name, tags):
        root = self.creator
        while root and root.creator:
            root = root.creator
        self.record = self.service.file.task(spawner=root and root.outermost)
        if self.creator is not root:
            tags = {**tags, "task.created_by": self.creator.outermost["id"]}
        self._enter(ns)
        self.outermost = self._begin(ns, name, tags)

    def _make_current(self):
        self.thread.task(self.record)
        self.thread.sampled_task(self.number)

    def _begin(self, ns, name, tags):
        self._make_current()
        call = self.thread.begin(name, ns)
        for key, value in tags.items():
            self.thread.tag(key, value)
        self.depth += 1
        return call

    def _end(self, ns, blocked_ms):
        self.thread.count(_OFF_CPU, round(blocked_ms * MS))
        self.thread.end(ns)
        self.depth -= 1

    def _finish(self, ns, is_cancelled):
        if is_cancelled:
            self.thread.words.append(_CANCELLED)
        self._end(ns, self.blocked_ms)

    def _suspend(self, ns):
        self._make_current()
        self.suspended = [self.thread.suspend(handmade.AWAITS, ns) for _ in range(self.depth)]

    def _resume(self, ns):
        self._enter(ns)
        self._make_current()
        for call in reversed(self.suspended):
            self.thread.resume(call, ns)


class Service:
    def __init__(self):
        self.file = handmade.File()
        self.change_loop()
        self.numbers = itertools.count(1)
        self.events = []
        self._busy_until = {}

    def change_loop(self):
        """Later requests are on a new thread, as a thread's records must fit in one block."""
        self.loop = self.file.thread(name="loop")

    def request(self, start, name="request", **tags):
        task = Task(self, self.loop)
        return task.at(start, task._start, name, tags)

    def free_thread(self, start, end):
        free = (thread for thread, until in self._busy_until.items() if until < start)
        thread = next(free, None) or self.file.thread(name=f"pool-{len(self._busy_until)}")
        self._busy_until[thread] = end
        return thread

    def play(self):
        """Writes the records of all that has been noted."""
        for ns, _, action, arguments in sorted(self.events, key=lambda event: event[:2]):
            action(ns, *arguments)
        self.events = []
        assert all(8 * (16 + len(each.words)) <= handmade.BLOCK for each in self.file.threads)

    def load(self):
        self.play()
        return self.file.load()
