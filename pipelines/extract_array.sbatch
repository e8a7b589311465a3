#!/bin/bash
# Extract as a Slurm array, with no scheduler and no open port. The arguments are those of `extract`:
#
#   sbatch pipelines/extract_array.sbatch cohort.csv --store features --encoder uni
#
# Each job takes one shard. Submit it again after any interruption: finished slides are skipped.
#SBATCH --job-name=cpath-race
#SBATCH --array=0-7
#SBATCH --gpus=1
#SBATCH --cpus-per-task=16
#SBATCH --mem=48G
#SBATCH --time=04:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --output=cpath-race-%A-%a.log
set -euo pipefail

# To repeat only some jobs, say how many there were: SHARDS=8 sbatch --array=2,5 ...
if [[ -z ${SHARDS:-} ]]; then
    SHARDS=${SLURM_ARRAY_TASK_COUNT:?Submit this file with sbatch.}
    if ((SLURM_ARRAY_TASK_MAX != SHARDS - 1)); then
        echo "The array must count from 0 without gaps, or SHARDS must be set." >&2
        exit 2
    fi
fi

exec cpath-race extract "$@" --shard "$SLURM_ARRAY_TASK_ID/$SHARDS"
