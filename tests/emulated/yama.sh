# Runs in the emulated machine, and leaves what test_yama.py checks in out/.
set -u
site=/usr/lib/python3/dist-packages
mkdir -p $site
mv perfzone _perfzone_stacks.so $site
cp $site/perfzone/instrument/startup/perfzone.pth $site

# sample SCOPE CASE
sample() {
    sysctl -q kernel.yama.ptrace_scope=$1
    su nobody -c "python3 yama.py $2 out/$2-$1"
}
sample 1 family
sample 1 like_mpi
sample 1 other_tracer
sample 2 alone
sample 3 alone
