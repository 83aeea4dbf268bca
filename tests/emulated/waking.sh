# Runs in the emulated machine, and leaves what test_waking.py checks in out/.
set -u
record() { PERFZONE_OUTPUT=/task/out/$1 LD_LIBRARY_PATH=. ./waking $1 >out/$1.txt; }

record quick

mount -t cgroup2 none /sys/fs/cgroup
echo +cpu >/sys/fs/cgroup/cgroup.subtree_control
mkdir /sys/fs/cgroup/limited
echo "5000 50000" >/sys/fs/cgroup/limited/cpu.max
echo $$ >/sys/fs/cgroup/limited/cgroup.procs
record throttled
record jailed
echo "0 0 0" >zeros
record zeros

# At this level Debian's kernel refuses perf events to all but root.
sysctl -q kernel.perf_event_paranoid=3
su nobody -c "PERFZONE_OUTPUT=/task/out/polled LD_LIBRARY_PATH=. ./waking throttled" >out/polled.txt
