# The chest X-ray study on a synthetic cohort. Copy this file and cohort.csv to start your own;
# `cpath-race init chest-xray` writes the full-size version, with every key explained.
version: 1
title: Where in a radiograph is a patient's group? (synthetic demo)
attribute: group
notes:
  - >-
    This cohort is synthetic. Group B is denser in one region, below the diaphragm at the lower left of the image.
    Groups A and C do not differ. One image, P300, is upside down, and should fail to register.
  - >-
    To be quick, the demo uses less than the preset: a frozen resnet18 on 64 px images in place of a fine-tuned
    ResNet-34 on 224 px; 120 patients in the atlas for 2,200; 1 round of each registration for 5; maps of 16 patients
    for 1,000, and 4 for 20 with random weights; 200 RISE masks for 8,000; 30 steps at one area of extremal
    perturbation for 800 at five; and 4 relocated masks for 10.

cohorts:
  all: {table: cohort.csv, modality: radiograph}

encoders:
  resnet18: {tile_size: 64}

models:
  group:
    training: {seeds: [0], epochs: 30, batch_size: 16}

analyses:
  performance:
  atlas: {rounds: 1}
  saliency:
    classes: [A, B]
    patients: 8
    randomised: 4
    controls: 4
    options: {masks: 200, steps: 30, areas: [0.1], window: 12}
  frequency: {classes: [A, B], cutoffs: [2, 4, 8, 16]}
