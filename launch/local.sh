#!/usr/bin/env bash
# Runs a vst command as N processes on this machine, which find each other on loopback.
#
#   launch/local.sh [--dry-run] N VERB [FLAG...]
#   JAX_NUM_CPU_DEVICES=2 launch/local.sh 2 train --config smoke --workdir runs/smoke
#
# With GPUs, process i takes GPU i. VST names the program, and PORT the coordinator's port.
set -euo pipefail
# shellcheck source=launch/_common.sh
source "$(dirname "$0")/_common.sh"
[[ $# -ge 2 && $1 =~ ^[1-9][0-9]*$ ]] || usage
count=$1
shift

stop() { kill -TERM "${children[@]}" 2>/dev/null || true; }

for ((index = 0; index < count; index++)); do
  start env "JAX_LOCAL_DEVICE_IDS=$index" "$vst" "$@" \
    "--coordinator=127.0.0.1:${PORT:-$((20000 + $$ % 10000))}" "--processes=$count" "--process_id=$index"
done
wait_all
