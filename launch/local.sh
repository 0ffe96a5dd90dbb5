#!/usr/bin/env bash
# Runs one job as several processes on this machine, over loopback.
#
#   launch/local.sh 2 train facts.tsv --out=runs/facts
#
# Process i takes GPU i. After a crash all start again, and the run resumes.
# Environment: JAXKG (the program), PORT, RESTARTS.
set -u -m # With -m, Ctrl-C reaches only this script, which passes on one signal.

if [[ $# -lt 2 || ! $1 =~ ^[1-9][0-9]*$ ]]; then
  echo "Usage: $0 PROCESSES COMMAND [ARGUMENT ...]" >&2
  exit 2
fi
processes=$1
shift

pids=()
stopped=
trap 'stopped=1; kill -TERM "${pids[@]}" 2>/dev/null' HUP INT TERM

for ((attempt = 0; ; attempt++)); do
  pids=()
  address=127.0.0.1:${PORT:-$((20000 + RANDOM % 10000))}
  for ((id = 0; id < processes; id++)); do
    JAX_LOCAL_DEVICE_IDS=$id "${JAXKG:-jaxkg}" "$@" --coordinator="$address" \
      --processes="$processes" --process_id="$id" </dev/null &
    pids+=($!)
  done

  status=0
  for pid in "${pids[@]}"; do
    # A signal cuts a wait short, while the process is still saving.
    while kill -0 "$pid" 2>/dev/null; do wait "$pid"; done
    wait "$pid"
    own=$?
    ((own == 0 || status == 2)) || status=$own
  done

  # Status 2 is a mistake that a restart cannot mend.
  if [[ -n $stopped ]] || ((status == 0 || status == 2 || attempt >= ${RESTARTS:-3})); then
    exit "$status"
  fi
  echo "The job ended with status $status. Starting it again." >&2
done
