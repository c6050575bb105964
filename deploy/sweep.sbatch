#!/usr/bin/env bash
# One sweep across the nodes of a Slurm job. From a shared folder, with drgctl on the PATH:
#   sbatch deploy/sweep.sbatch --grid grid.yaml
# Its arguments go to `drgctl sweep`. With `serve` as the first, it runs the store's queue instead.
# Shortly before its time is up, the job queues itself again, and then does what is left.
#SBATCH --job-name=drgctl
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=16
#SBATCH --gpus-per-node=4
#SBATCH --mem=64G
#SBATCH --time=04:00:00
#SBATCH --exclusive
#SBATCH --signal=B:USR1@180
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail
umask 077

# The token lives in this job's environment alone.
RAY_AUTH_TOKEN=$(od -An -N32 -tx1 /dev/urandom | tr -d ' \n')
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token
export RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=disabled:// RAY_GRAFANA_HOST=DISABLED

head=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | sed -n 1p)
address=$head:6379
scratch=/tmp/drg$SLURM_JOB_ID # on each node; short, because it holds sockets
step=(srun --overlap --ntasks-per-node=1 --cpus-per-task="$SLURM_CPUS_PER_TASK")
node=(ray start --block --num-cpus="$SLURM_CPUS_PER_TASK" --resources='{"TPU": 0}')
steps=()
driver=

# Runs a command on a node, beside a fresh scratch folder. Slurm starts no step in a job that it
# is ending, so each node removes its own folder, and the samples that Ray has spilled there.
with_scratch() {
    local scratch=$1
    shift
    rm -rf "$scratch" # of an earlier run of this job, if that was killed outright
    mkdir -m 700 "$scratch" || exit
    # A Ray head probes cloud metadata addresses unless its home holds this file.
    echo '{}' >"$scratch/ray_bootstrap_config.yaml"
    "$@" &
    # Slurm signals Ray too, and may kill us before Ray has stopped.
    trap 'rm -rf "$scratch"' TERM
    wait $! || wait $!
    rm -rf "$scratch"
}
on_node=(bash -c "$(declare -f with_scratch); with_scratch \"\$@\"" node "$scratch" env -u DRG_DB)

finish() {
    trap '' USR1 TERM
    # The sweep goes first, so that it closes the store while Ray is still there.
    if [[ $driver ]] && kill "$driver" 2>/dev/null; then wait "$driver" || true; fi
    kill "${steps[@]}" 2>/dev/null || true
    wait
    # An srun that is told to stop kills its tasks outright, so they have removed nothing.
    "${step[@]}" rm -rf "$scratch" || true
    # Not for ever: an epoch that outlasts the job would never end.
    if [[ ${out_of_time:-} ]] && ((${SLURM_RESTART_COUNT:-0} < 10)); then
        scontrol requeue "$SLURM_JOB_ID"
    fi
}
trap finish EXIT
trap 'exit 143' TERM
trap 'out_of_time=1; exit 130' USR1

export HF_HOME=${HF_HOME:-$HOME/.cache/huggingface} PYTHONUSERBASE=${PYTHONUSERBASE:-$HOME/.local}
"${step[@]}" --nodes=1 --ntasks=1 --nodelist="$head" "${on_node[@]}" HOME="$scratch" \
    "${node[@]}" --head --port=6379 --temp-dir="$scratch/ray" --dashboard-host=127.0.0.1 &
steps+=($!)

for attempt in {1..24}; do
    ray health-check --address="$address" 2>/dev/null && break
    ((attempt < 24)) || { echo "The Ray head did not start." >&2; exit 1; }
    sleep 5
done

# The sweep starts at once, and gives trials to these nodes as they join.
if ((SLURM_JOB_NUM_NODES > 1)); then
    others=$((SLURM_JOB_NUM_NODES - 1))
    "${step[@]}" --nodes="$others" --ntasks="$others" --exclude="$head" "${on_node[@]}" \
        "${node[@]}" --address="$address" &
    steps+=($!)
fi

command=(sweep "$@")
if [[ ${1:-} == serve ]]; then command=("$@" --until-empty); fi
# In the background, since the shell takes no signal while it runs a command.
drgctl "${command[@]}" --address "$address" &
driver=$!
wait "$driver"
