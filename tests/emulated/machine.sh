# Runs in the emulated machine, and leaves what test_machine.py checks in out/.
# The argument is v1 or v2. A controller cannot move between them once it has had a group.
set -u
export PYTHONPATH=/task
groups=/sys/fs/cgroup
limit=$((96 << 20))
mkfifo /tmp/stranger
chmod 666 /tmp/stranger

# enter GROUP COMMAND...
cat >/bin/enter <<'END'
#!/bin/sh
echo $$ >$1/cgroup.procs
shift
exec "$@"
END
chmod 755 /bin/enter

# record NAME GROUP EVENTS PROGRAM, with both the launcher and the program in the group, unprivileged
record() {
    enter $2 su nobody -c "python3 launch.py out/$1 '$3' python3 withheld.py $4"
}

# The limits are those of the parent, as in a pod.
pod=$groups/pod
if [ $1 = v1 ]; then
    mount -t cgroup -o cpu,memory groups $groups
    mkdir -p $pod/app
    echo 25000 >$pod/cpu.cfs_quota_us
    record throttled $pod/app "" spin
    echo -1 >$pod/cpu.cfs_quota_us
    echo $limit >$pod/memory.limit_in_bytes
    record killed $pod/app "" hog
    exit
fi

mount -t cgroup2 groups $groups
mkdir -p $pod/app
echo +cpu +memory >$groups/cgroup.subtree_control
echo +cpu +memory >$pod/cgroup.subtree_control

# Here only the program is in the group, as under systemd-run.
echo 25000 100000 >$pod/cpu.max
python3 launch.py out/throttled "" enter $pod/app python3 withheld.py spin
echo max >$pod/cpu.max

echo $limit >$pod/memory.max
record killed $pod/app memory hog
record worker $pod/app "" worker
enter $pod/app python3 withheld.py stranger &
record bystander $pod/app "" bystander
wait
echo 1 >$pod/memory.oom.group
record group $pod/app "" leak || true
