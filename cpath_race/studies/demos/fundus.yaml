# The fundus study on a synthetic cohort. Copy this file, cohort.csv and landmarks.csv to start your own;
# `cpath-race init fundus` writes the full-size version, with every key explained.
version: 1
title: Where does a fundus photograph show a patient's group? (synthetic demo)
attribute: group
notes:
  - >-
    This cohort is synthetic. At the optic disc, group B has a larger cup and a narrower angle between its nasal
    veins. It is also a little redder all over, which normalising takes away. The fovea, and the disc's size and
    place, do not differ. The special cohort is drawn as group B is. The readers are simulated: each is right
    a little more often than a guess, and neither expertise nor a second attempt helps.
  - >-
    To be quick, the demo uses less than the preset: a frozen resnet18 on 64 px images in place of a fine-tuned
    Inception-v3 on 299 px; and 40 occlusion maps for 120, with two windows for three, moved by half their side
    instead of by one pixel. Its quiz is shorter.

cohorts:
  normalised: &photographs
    table: cohort.csv
    modality: fundus
    options: {graham: true}
    split: {val: 0, test: 0.3}
  raw: {<<: *photographs, options: {}}
  cropped: {<<: *photographs, options: {graham: true, field: 0.75}}
  special: {<<: *photographs, table: special.csv}

encoders:
  resnet18: {tile_size: 64}

models:
  group:
    training: &training {seeds: [0], epochs: 15, batch_size: 16}
  other pipelines:
    cohorts: [raw, cropped]
    training: *training

analyses:
  performance:
    - {models: group, outside: special}
    - {models: other pipelines}
  occlusion: {landmarks: landmarks.csv, windows: [8, 16], patients: 20}
  measurements: {landmarks: landmarks.csv}
  agreement:
  readers:
    answers: answers.csv
    practice: 10
    test: 20
    tutorial: Look at the bright optic disc. In group B its pale middle is larger.
