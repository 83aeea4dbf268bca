"""A tree of files like /proc and /sys/fs/cgroup, whose counts a test moves by hand."""

import os
import shutil
from pathlib import Path

from perfzone.noting.budget import Budget
from perfzone.noting.kernel_files import KernelFiles
from perfzone.noting.observer import Observer

MS = 1_000_000
MIB = 1 << 20
PERIOD_NS = 250 * MS
LAUNCHER = os.getpid()
FIRST_PID = 5_000_000  # No real process has an id as high.

V2_MOUNT = "30 20 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw,nsdelegate"
EXITING, SIGNALED = 0x4, 0x400


class FakeKernel:
    def __init__(self, membership="0::/pod/app", mounts=V2_MOUNT):
        self.root = Path("kernel").absolute()
        self.membership = membership
        self.now_ns, self.last_id = 0, FIRST_PID
        self.clocks_ns, self.stats = {}, {}
        self.clock_reads = 0
        self.cpu_ticks = {0: [1, 0], 1: [1, 0]}  # busy and stolen
        self.vmstat = {"pswpin": 0, "pswpout": 0, "oom_kill": 0}
        self.files = KernelFiles(str(self.root))
        self.write("/proc/self/mountinfo", f"20 1 8:1 / / rw - ext4 /dev/sda1 rw\n{mounts}\n")
        self.write("/proc/meminfo", "MemTotal:   8388608 kB\nMemAvailable:   6291456 kB\n")
        self.spawn(pid=1, parent=0)
        self.spawn("perfzone", pid=LAUNCHER)
        for name in ("stat", "cgroup"):
            shutil.copy(self.root / f"proc/{LAUNCHER}/{name}", self.root / "proc/self")
        if mounts == V2_MOUNT:
            self.group("pod/app")

    def write(self, path, text):
        file = self.root / path.lstrip("/")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)

    def group(self, path, **files):
        """Each keyword is a file, with _ for its first dot. A dict gives lines of keys."""
        (self.root / "sys/fs/cgroup" / path).mkdir(parents=True, exist_ok=True)
        for name, value in files.items():
            if isinstance(value, dict):
                value = "\n".join(f"{key} {number}" for key, number in value.items())
            name = name.replace("_", ".", 1).replace("_local", ".local")
            self.write(f"/sys/fs/cgroup/{path}/{name}", f"{value}\n")

    def spawn(self, command_line="idle", parent=1, pid=None, membership=None, **stat):
        if pid is None:
            pid = self.last_id = self.last_id + 1
        words = command_line.split(" ")
        self.clocks_ns[pid] = 0
        self.write(f"/proc/{pid}/cmdline", "\0".join(words) + "\0")
        self.write(f"/proc/{pid}/cgroup", f"{membership or self.membership}\n")
        self.stats[pid] = {"command": Path(words[0]).name[:15], "parent": parent}
        self.change(pid, **stat)
        return pid

    def change(self, pid, **stat):
        self.stats[pid] |= stat
        self.write_stat(f"/proc/{pid}", pid, **self.stats[pid])

    def write_stat(self, directory, pid, command="thread", **stat):
        """The numbers are those of proc_pid_stat(5)."""
        places = {"parent": 4, "flags": 9, "ticks": 14, "children_ticks": 16, "nice": 19}
        places |= {"threads": 20, "pages": 24, "cpu": 39, "policy": 41, "exit_code": 52}
        values = {20: 1} | {places[name]: value for name, value in stat.items()}
        fields = " ".join(str(values.get(number, 0)) for number in range(4, 53))
        self.write(f"{directory}/stat", f"{pid} ({command}) R {fields}\n")

    def end(self, pid):
        del self.clocks_ns[pid]
        shutil.rmtree(self.root / f"proc/{pid}")

    def work(self, pid, ms, cpu=0):
        """The pid None is a process that cannot be seen."""
        self.cpu_ticks[cpu][0] += ms // 10
        if pid:
            self.clocks_ns[pid] += ms * MS
            self.change(pid, cpu=cpu)

    def observe(self):
        self._publish()
        self.budget = Budget(1, 0)
        self.observer = Observer(self.files, self.now_ns, self._clock)

    def note(self):
        """The next period. Its kill, if any, is left in `kill`."""
        self._publish()
        self.now_ns += PERIOD_NS
        self.budget.earn(self.now_ns)
        period, self.kill = self.observer.read(self.now_ns, self.budget)
        return period

    def _clock(self, pid):
        self.clock_reads += 1
        return self.clocks_ns.get(pid)

    def _publish(self):
        ticks = self.cpu_ticks.items()
        cpus = [f"cpu{cpu} {busy} 0 0 900 7 8 9 {stolen} 0 0\n" for cpu, (busy, stolen) in ticks]
        self.write("/proc/stat", f"cpu  1 2 3 4 5 6 7 8 0 0\n{''.join(cpus)}intr 1 2 3\n")
        self.write("/proc/vmstat", "".join(f"{key} {n}\n" for key, n in self.vmstat.items()))
        self.write("/proc/loadavg", f"0.00 0.00 0.00 1/99 {self.last_id}\n")
