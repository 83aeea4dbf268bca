"""`elsewhere.py PLATFORM MACHINE MODULE ...` runs a module as if there, as far as Linux allows.

What only Unix or Linux has is taken away first, and so are perfzone's dependencies.
"""

import importlib
import os
import platform
import runpy
import signal
import sys
import sysconfig

# These modules of the standard library must choose their own parts for the real platform.
LOADED_FIRST = "asyncio shutil"
MODULES = "fcntl resource pwd grp termios cyclopts pyarrow rich"
OS_FUNCTIONS = "fork register_at_fork getuid geteuid sched_getaffinity posix_spawn killpg"
SIGNALS = "SIGPIPE SIGHUP SIGKILL SIGQUIT SIGUSR1 SIGUSR2 SIGALRM SIGXFSZ SIGWINCH"


def refuse_linux_files(event, arguments):
    is_access = event in ("open", "os.listdir", "os.scandir")
    if is_access and str(arguments[0]).startswith(("/proc", "/sys")):
        os.write(2, f"{arguments[0]} was read\n".encode())
        os._exit(70)


for name in LOADED_FIRST.split():
    importlib.import_module(name)
sysconfig.get_config_vars()  # It finds its data by the name of the real platform.
_, sys.platform, machine, *sys.argv = sys.argv
platform.machine = lambda: machine
sys.modules.update(dict.fromkeys(MODULES.split()))
for name in OS_FUNCTIONS.split():
    delattr(os, name)
for name in SIGNALS.split():
    delattr(signal, name)
sys.addaudithook(refuse_linux_files)
runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
