# A study file of format 1, which must run for ever. Never edit it; add a file for a new format.
version: 1
title: A synthetic study
notes: [Group B is shifted.]
attribute: group
seed: 3
cohorts:
  all:
    table: cohort.csv
    store: store
    split: {by: [group], val: 0, test: 0.5}
  strict:
    from: all
    rules:
      - drop: {column: site, values: [z]}
      - keep: {column: code, chapters: [L]}
      - cap: {column: code, prefixes: [L40], share: 0.9}
  control: {from: all, same_size_as: strict}
encoders: [synthetic]
models:
  main:
    label: group
    cohorts: [all, strict, control]
    training: {seeds: [0], epochs: 6, batch_size: 8, learning_rate: 0.002}
analyses:
  cohort: {diagnosis: code, columns: [site]}
  performance:
    - {models: main, by: site}
