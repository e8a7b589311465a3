# The dermoscopy study on a synthetic cohort. Copy this file and cohort.csv to start your own;
# `cpath-race init dermoscopy` writes the full-size version, with every key explained.
version: 1
title: Which concepts give away a patient's group? (synthetic demo)
attribute: group

cohorts:
  lesions:
    table: cohort.csv
    modality: photo

encoders:
  resnet18: {tile_size: 64}

models:
  group:
    training: {seeds: [0, 1, 2], epochs: 10, batch_size: 32}

analyses:
  performance:
    models: group
    by: site
