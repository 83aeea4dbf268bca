"""A real Slurm cluster of one node, which runs as the current user from a temporary directory.

It has its own ports, key and state, uses no cgroups, and reads no configuration of the machine's.
"""

import contextlib
import getpass
import os
import random
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

from helpers import WITHOUT_SANITIZER, run, wait_for

DAEMON_PATH = f"{os.environ['PATH']}:/usr/sbin"
IS_INSTALLED = all(
    shutil.which(program, path=DAEMON_PATH) for program in ("munged", "slurmctld", "slurmd", "srun")
)

CONFIGURATION = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={controller_port}
SlurmdPort={node_port}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser={user}
SlurmdUser={user}
# A requeued job may not start until its old credential has expired.
AuthInfo=socket={home}/munge.socket,cred_expire=20
StateSaveLocation={home}/state
SlurmdSpoolDir={home}/spool
SlurmctldPidFile={home}/slurmctld.pid
SlurmdPidFile={home}/slurmd.pid
PlugStackConfig={home}/plugstack.conf
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
JobAcctGatherType=jobacct_gather/none
MpiDefault=none
MessageTimeout=60
ReturnToService=2
SchedulerParameters=sched_interval=1,batch_sched_delay=0
SlurmdParameters=config_overrides
NodeName=node NodeHostname={host} NodeAddr=127.0.0.1 CPUs=4
PartitionName=all Nodes=node Default=YES State=UP
"""


def free_ports(count):
    """They are below the kernel's own range, from which any connection could take one meanwhile."""
    first_ephemeral = int(Path("/proc/sys/net/ipv4/ip_local_port_range").read_text().split()[0])
    ports = set()
    while len(ports) < count:
        port = random.randrange(first_ephemeral // 2, first_ephemeral)
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
            ports.add(port)
    return ports


@contextlib.contextmanager
def daemon(name, *arguments, home, variables):
    """Its log is printed at the end, where pytest shows it if something has failed."""
    log = home / f"{name}.log"
    with log.open("w") as output:
        process = subprocess.Popen(
            [shutil.which(name, path=DAEMON_PATH), *arguments],
            env={**os.environ, **variables, **WITHOUT_SANITIZER},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            cwd=home,
        )
    try:
        yield
    finally:
        process.kill()
        process.wait()
        print(log.read_text())


@contextlib.contextmanager
def cluster():
    """Gives the environment variables that point Slurm's commands at the cluster."""
    with contextlib.ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)))
        for directory in ("state", "spool"):
            (home / directory).mkdir()
        (home / "munge.key").touch(0o600)
        (home / "munge.key").write_bytes(os.urandom(128))
        controller_port, node_port = free_ports(2)
        (home / "slurm.conf").write_text(
            CONFIGURATION.format(
                home=home,
                host=socket.gethostname().partition(".")[0],
                user=getpass.getuser(),
                controller_port=controller_port,
                node_port=node_port,
            )
        )
        variables = {"SLURM_CONF": str(home / "slurm.conf")}

        def start(*command):
            stack.enter_context(daemon(*command, home=home, variables=variables))

        def ask(*command):
            return run(command, env=variables | WITHOUT_SANITIZER, status=None).stdout.strip()

        files = [f"--{kind}-file={home}/munge.{kind}" for kind in ("key", "pid", "seed")]
        start("munged", "--foreground", "--force", f"--socket={home}/munge.socket", *files)
        wait_for((home / "munge.socket").exists)
        start("slurmctld", "-D", "-i")
        start("slurmd", "-D", "-N", "node")
        wait_for(lambda: ask("sinfo", "--noheader", "--format=%t") == "idle")
        try:
            yield variables
        finally:
            ask("scancel", "--partition=all")
            wait_for(lambda: not ask("squeue", "--noheader"))
