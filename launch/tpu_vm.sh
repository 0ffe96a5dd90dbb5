#!/usr/bin/env bash
# Runs one job on every host of a Cloud TPU slice that has jaxkg[tpu,gcs] installed.
#
#   launch/tpu_vm.sh NAME ZONE train gs://bucket/facts --out=gs://bucket/runs/facts
#
# After a failure it starts the job again, which resumes. A preempted slice is gone, so
# set REPAIR to a command that makes it anew if it is missing; it runs before each
# restart. Environment: JAXKG (the program, on the hosts), REPAIR, RESTARTS.
set -u

if (($# < 3)); then
  echo "Usage: $0 NAME ZONE COMMAND [ARGUMENT ...]" >&2
  exit 2
fi
name=$1 zone=$2
shift 2
printf -v command '%q ' "${JAXKG:-jaxkg}" "$@" --cluster

# A process outlives a broken SSH connection, and would keep the TPU. So each holds a
# lock on a file with its id, by which the next attempt, or Ctrl-C, stops it.
read -r job _ < <(cksum <<<"$command")
file=.jaxkg-$job.pid # In the home folder of each host.
stop="exec 9>>~/$file; for signal in TERM KILL; do flock -n 9 && break
  kill -\$signal \$(cat ~/$file); flock -w 120 9; done"

on_every_host() {
  gcloud compute tpus tpu-vm ssh "$name" --zone="$zone" --worker=all --command="$1"
}
trap 'trap - INT; on_every_host "$stop"; exit 130' INT

for ((attempt = 0; ; attempt++)); do
  on_every_host "$stop; echo \$\$ >~/$file; exec $command"
  status=$?

  # Status 2 is a mistake that a restart cannot mend.
  if ((status == 0 || status == 2 || attempt >= ${RESTARTS:-20})); then
    exit "$status"
  fi
  echo "The job ended with status $status. Starting it again." >&2
  bash -c "${REPAIR:-sleep 60}"
done
