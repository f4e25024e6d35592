#!/usr/bin/env bash
# Submits a vst command to Slurm, as one process on each node, with all of that node's GPUs.
#
#   launch/slurm.sh [--dry-run] [SBATCH_OPTION...] -- VERB [FLAG...]
#   launch/slurm.sh --nodes=2 --gpus-per-node=4 --cpus-per-task=16 -- train --config smoke --workdir runs/smoke
#
# VST names the program. Training saves and stops two minutes before the time limit, and resumes when run again.
set -euo pipefail
# shellcheck source=launch/_common.sh
source "$(dirname "$0")/_common.sh"
options=(--job-name=vst --ntasks-per-node=1 --signal=TERM@120 --requeue --open-mode=append)
while [[ $# -gt 0 && $1 != -- ]]; do
  options+=("$1")
  shift
done
(($# >= 2)) || usage
shift

# The job's shell expands these, and each task's own shell its process id.
# Some versions of srun do not take over sbatch's --cpus-per-task.
# shellcheck disable=SC2016
job='leader=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | head -n 1)
exec srun --kill-on-bad-exit=1 ${SLURM_CPUS_PER_TASK:+"--cpus-per-task=$SLURM_CPUS_PER_TASK"} \
  sh -c '$(quote 'exec "$@" "--process_id=$SLURM_PROCID"' sh "$vst" "$@")' \
  "--coordinator=$leader:$((20000 + SLURM_JOB_ID % 10000))" "--processes=$SLURM_JOB_NUM_NODES"'

run sbatch "${options[@]}" "--wrap=$job"
