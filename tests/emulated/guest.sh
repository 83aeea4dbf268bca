# Runs in the emulated machine, and leaves what test_pmu.py checks in out/.
set -u
sizes="1 10 100 1000 10000 100000 1000000 10000000 100000000"
twelve=$(for label in a b c d e f g h i j k; do printf '%s=instructions,' $label; done)l=cycles
export PERFZONE_NO_GC=1 PYTHONHASHSEED=0

# record NAME EVENTS COMMAND...
record() {
    name=$1 events=$2
    shift 2
    PERFZONE_OUTPUT=out/$name PERFZONE_EVENTS=$events "$@" 2>"out/$name.txt"
}
as_nobody() { su nobody -c "$*"; }

for way in syscall register; do
    sysctl -q kernel.perf_user_access=$([ $way = register ] && echo 1 || echo 0)
    export PERFZONE_READ=register # which must not get its way while access is off
    record c-$way ipc ./loops $sizes
    record python-$way ipc python3 loops.py $sizes
    python3 loops.py $sizes >out/counters-$way.json
    ./validated 1 1000 1000000 >out/validated-$way.txt
    unset PERFZONE_READ
done
record chosen ipc ./loops 1000
record interrupted ipc env PERFZONE_READ=syscall ./interrupted

record multiplexed-c "$twelve" ./loops 100000000
record multiplexed-python "$twelve" python3 loops.py 100000000
python3 -m perfzone run -o out/passes -e "$twelve" --passes auto -- \
    sh -c './loops 1000 1000000; python3 loops.py 77777' 2>out/passes.txt

sysctl -q kernel.perf_event_paranoid=3
record short-calls "" as_nobody ./short_calls

for level in 3 2; do
    sysctl -q kernel.perf_event_paranoid=$level
    record paranoid-$level-c ipc as_nobody ./loops 1000 1000000
    record paranoid-$level-python ipc as_nobody python3 loops.py 1000 1000000
done

for simulator in gem5 sniper callgrind; do
    record marked-$simulator none env HOOKS_FILENAME=out/lines PERFZONE_SIMULATOR=$simulator \
        PERFZONE_ROI=solve ./tracer ./marked >out/markers-$simulator.txt
done
record outside-gem5 none env HOOKS_FILENAME=out/lines PERFZONE_SIMULATOR=gem5 ./marked >/dev/null

record untraced sched:sched_switch ./loops 1
mount -t tracefs nodev /sys/kernel/tracing
record others instructions,syscalls:sys_enter_getppid,instructions:k env PERFZONE_SCOPE=process python3 others.py
python3 -m perfzone stat -e ipc -o out/stat.json -- ./loops 10000000
python3 -m perfzone doctor >out/doctor.txt
