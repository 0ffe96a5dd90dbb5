#!/usr/bin/env bash
# Runs one job on Slurm, with a process for each GPU.
#
#   sbatch --nodes=2 --ntasks-per-node=8 --gpus-per-node=8 \
#     launch/slurm.sh train /shared/facts --out=/shared/runs/facts
#
# It saves two minutes before its time limit. After that, a preemption or a crash, it
# is queued again and resumes. Environment: JAXKG (the program), RESTARTS.
#SBATCH --job-name=jaxkg
#SBATCH --requeue
#SBATCH --signal=TERM@120
#SBATCH --open-mode=append
set -u

srun "${JAXKG:-jaxkg}" "$@" --cluster
status=$?

# Status 2 is a mistake that a restart cannot mend.
if ((status != 0 && status != 2 && ${SLURM_RESTART_COUNT:-0} < ${RESTARTS:-20})); then
  scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
