#!/usr/bin/env bash
# Runs a vst command on every host of a Cloud TPU VM or pod slice, after installing this checkout's last commit there.
#
#   launch/tpu_vm.sh [--dry-run] NAME ZONE VERB [FLAG...]
#   launch/tpu_vm.sh my-tpu us-central2-b train --config smoke --workdir gs://my-bucket/smoke
#
# Paths in the flags are the hosts', relative to the home folder. The same command again resumes a training run.
set -euo pipefail
# shellcheck source=launch/_common.sh
source "$(dirname "$0")/_common.sh"
(($# >= 3)) || usage
name=$1 zone=$2
shift 2
case $1 in prepare | train | generate | reproduce) set -- "$@" --detect_cluster ;; esac

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
git -C "$(dirname "$0")/.." archive --output "$scratch/vst_jax.tar" HEAD

# The VM images come with a Python that is too old for JAX, so uv brings a newer one.
python=$(<"$(dirname "$0")/../.python-version")
install="set -e; rm -rf .vst_jax/source; mkdir -p .vst_jax/source; tar -xf vst_jax.tar -C .vst_jax/source; rm vst_jax.tar
test -x .vst_jax/uv/bin/uv || python3 -m pip install --quiet --target .vst_jax/uv uv
test -x .vst_jax/venv/bin/python$python || .vst_jax/uv/bin/uv venv --clear --python $python .vst_jax/venv
.vst_jax/uv/bin/uv pip install --quiet --python .vst_jax/venv --reinstall-package vst_jax \
  --constraint .vst_jax/source/requirements.txt './.vst_jax/source[tpu,metrics]'"

everywhere=("--zone=$zone" --worker=all)
run gcloud compute tpus tpu-vm scp "$scratch/vst_jax.tar" "$name:" "${everywhere[@]}"
# Installed first, so that no host starts to wait for one that is slow or has failed.
run gcloud compute tpus tpu-vm ssh "$name" "${everywhere[@]}" "--command=$install"
run gcloud compute tpus tpu-vm ssh "$name" "${everywhere[@]}" "--command=exec .vst_jax/venv/bin/vst $(quote "$@")"
