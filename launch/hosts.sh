#!/usr/bin/env bash
# Runs a vst command on several hosts over ssh, as one process on each. The first host coordinates.
#
#   launch/hosts.sh [--dry-run] HOST,HOST... VERB [FLAG...]
#   VST=venv/bin/vst launch/hosts.sh gpu1,gpu2 train --config smoke --workdir /shared/runs/smoke
#
# VST names the program on the hosts, where paths start from the home folder. COORDINATOR is the first host's
# ADDRESS:PORT as the others reach it, if that is not its ssh name and port 8476. Ctrl-C saves and stops the run.
set -euo pipefail
# shellcheck source=launch/_common.sh
source "$(dirname "$0")/_common.sh"
[[ $# -ge 2 && -n $1 ]] || usage
IFS=, read -ra hosts <<<"$1"
shift
coordinator=--coordinator=${COORDINATOR:-${hosts[0]#*@}:8476}
record=.vst_jax.$$.$RANDOM

# ssh passes no signal on, so each process leaves its id in a file.
stop() {
  for index in "${!hosts[@]}"; do ssh -- "${hosts[index]}" "kill -TERM \"\$(cat $record.$index)\"" || true; done
}

for index in "${!hosts[@]}"; do
  command=$(quote env "GLIBC_TUNABLES=$GLIBC_TUNABLES" "$vst" "$@" "$coordinator" "--processes=${#hosts[@]}" "--process_id=$index")
  start ssh -- "${hosts[index]}" \
    "$command & echo \$! >$record.$index; wait \$!; status=\$?; rm $record.$index; exit \$status"
done
wait_all
