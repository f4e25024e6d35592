#!/usr/bin/env bash
# Runs a vst command on a Cloud TPU VM, after installing this checkout's last commit there.
#
#   launch/tpu_vm.sh [--dry-run] NAME ZONE VERB [FLAG...]
#   launch/tpu_vm.sh my-tpu us-central2-b train --config smoke --workdir runs/smoke
#
# Paths in the flags are the VM's, relative to the home folder. The same command again resumes a training run.
set -euo pipefail

run=()
if [[ ${1-} == --dry-run ]]; then
  run=(show)
  shift
fi
if (($# < 3)); then
  echo "usage: $0 [--dry-run] NAME ZONE VERB [FLAG...]" >&2
  exit 2
fi
name=$1 zone=$2
shift 2

# Single quotes keep any argument whole in any shell.
quote() { for word in "$@"; do printf "'%s' " "${word//\'/\'\\\'\'}"; done; }
show() { quote "$@" && echo; }

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
git -C "$(dirname "$0")/.." archive --output "$scratch/vst_jax.tar" HEAD

# The VM images come with a Python that is too old for JAX, so uv brings a newer one.
remote="set -e; rm -rf .vst_jax/source; mkdir -p .vst_jax/source; tar -xf vst_jax.tar -C .vst_jax/source; rm vst_jax.tar
test -x .vst_jax/uv/bin/uv || python3 -m pip install --quiet --target .vst_jax/uv uv
test -d .vst_jax/venv || .vst_jax/uv/bin/uv venv --python 3.12 .vst_jax/venv
.vst_jax/uv/bin/uv pip install --quiet --python .vst_jax/venv --reinstall-package vst_jax \
  --constraint .vst_jax/source/requirements.txt './.vst_jax/source[tpu,metrics]'
exec .vst_jax/venv/bin/vst $(quote "$@")"

${run[@]+"${run[@]}"} gcloud compute tpus tpu-vm scp "$scratch/vst_jax.tar" "$name:" --zone="$zone"
${run[@]+"${run[@]}"} gcloud compute tpus tpu-vm ssh "$name" --zone="$zone" --command="$remote"
