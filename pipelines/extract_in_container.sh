#!/bin/bash
# Extract inside the container: as yourself, with no network, and with only the store writable.
#
#   pipelines/extract_in_container.sh SLIDES STORE WEIGHTS --encoder uni
#
# WEIGHTS is a folder that `cpath-race encoders fetch` filled. Further arguments go to `extract`.
# IMAGE is a Docker tag, or a .sif file for Apptainer. GPUS=none runs on the CPU.
set -euo pipefail

if (($# < 4)); then
    echo "Usage: $0 SLIDES STORE WEIGHTS --encoder NAME [OPTION...]" >&2
    exit 2
fi
slides=$(realpath -e -- "$1") weights=$(realpath -e -- "$3")
mkdir -p -- "$2"
store=$(realpath -e -- "$2")
shift 3
image=${IMAGE:-cpath-race} gpus=${GPUS:-all}
extract=(extract /slides --store /store "$@")

if [[ $image == *.sif ]]; then
    scratch=$(mktemp -d)
    trap 'rm -rf "$scratch"' EXIT
    flags=(--containall --workdir "$scratch" --net --network none --env CPATH_RACE_WEIGHTS=/weights)
    [[ $gpus == none ]] || flags+=(--nv)
    # --containall drops the environment, and with it the GPUs that Slurm assigned.
    [[ -z ${CUDA_VISIBLE_DEVICES:-} ]] || export APPTAINERENV_CUDA_VISIBLE_DEVICES=$CUDA_VISIBLE_DEVICES
    apptainer run "${flags[@]}" \
        --bind "$slides:/slides:ro" --bind "$weights:/weights:ro" --bind "$store:/store" \
        "$image" "${extract[@]}"
else
    flags=(--rm --init --read-only --tmpfs /tmp:exec --network none --env CPATH_RACE_WEIGHTS=/weights)
    [[ $gpus == none ]] || flags+=(--gpus "$gpus")
    for group in $(id -G); do flags+=(--group-add "$group"); done # a share is often readable by a group
    docker run "${flags[@]}" --user "$(id -u):$(id -g)" \
        --volume "$slides:/slides:ro" --volume "$weights:/weights:ro" --volume "$store:/store" \
        "$image" "${extract[@]}"
fi
