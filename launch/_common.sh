# shellcheck shell=bash
# What the launchers share. Each sources this with its own arguments, and so takes --dry-run first.

dry_run=false
if [[ ${1-} == --dry-run ]]; then
  dry_run=true
  shift
fi
# shellcheck disable=SC2034
vst=${VST:-vst}
# XLA on a CPU maps its workspace anew each step. In huge pages that saves a third of the time.
export GLIBC_TUNABLES=${GLIBC_TUNABLES:-glibc.malloc.hugetlb=1}

# Prints the comment at the top of the launcher.
usage() {
  sed -n '2,/^[^#]/s/^# \{0,1\}//p' "$0" >&2
  exit 2
}

# Single quotes keep any argument whole in any shell.
quote() {
  local word mark="'\\''"
  for word in "$@"; do printf "'%s' " "${word//\'/"$mark"}"; done
}

run() { if $dry_run; then printf '%s\n' "$(quote "$@")"; else "$@"; fi; }

# Starts a command in the background, to be waited for by `wait_all`.
children=()
start() {
  if $dry_run; then
    run "$@"
  else
    "$@" </dev/null &
    children+=($!)
  fi
}

# Fails if any command did. Until then SIGTERM and Ctrl-C call `stop`, and the waiting goes on.
wait_all() {
  local child code status=0
  trap stop TERM INT
  for child in ${children[@]+"${children[@]}"}; do
    while code=0; wait "$child" || code=$?; kill -0 "$child" 2>/dev/null; do :; done
    if ((status == 0)); then status=$code; fi
  done
  return "$status"
}
