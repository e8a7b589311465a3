# Where in a chest radiograph does a model read race? After the saliency study of Konate et al. (2025).
# Check it with `cpath-race run chest-xray.yaml --out results --dry-run`. Paths start at this file's folder.
version: 1
title: Where in a chest radiograph is race read?
attribute: race

cohorts:
  all:
    # A row for each image, with the columns image, patient and race. An atlas needs frontal views alone.
    table: cohort.csv
    modality: radiograph  # DICOM, PNG, TIFF or JPEG, at any bit depth
    split: {val: 0.1, test: 0.3}  # a `split` column in the table takes its place
    # The paper left out images with devices or marked findings by eye. Where columns record them:
    # rules:
    #   - keep: {column: view, values: [PA, AP]}
    #   - drop: {column: devices, values: [yes]}

encoders:
  timm:resnet34.tv_in1k: {tile_size: 224}

models:
  race:
    # The paper gives no training settings: these are ours.
    training: {seeds: [0], epochs: 10, batch_size: 64, learning_rate: 0.0001}
    # Fine-tuning needs a GPU. Without this key the encoder is frozen, and only a head is trained.
    finetune: {keep: auc, flip: none, rotate: 10}

analyses:
  performance:

  # Register held-out patients to their own mean, and compare the groups pixel by pixel.
  atlas:
    patients: 1000  # the most of each group
    rounds: 5  # each of rigid, affine and non-linear registration: in all about 20 s of one core for an image
    permutations: 1000
    # The paper's choices, which docs/chest-xray.md weighs:
    # start: image  # begin from one random image, not from the plain mean
    # separate: true  # build each group's atlas from that group alone
    # threshold: 5  # mark a fixed |Z|, not the threshold for the whole image

  # Average each method's maps in the atlas, then keep or remove their top pixels and score again.
  saliency:
    classes: [Black, White]
    # Centred occlusion (`occlusion`) is a ninth method. RISE and extremal perturbation need a GPU at these settings.
    methods: [gradient, deconvnet, guided-backprop, grad-cam, linear, rise, extremal, rankpix]
    options:
      masks: 8000  # RISE
      steps: 800  # extremal perturbation
      areas: [0.05, 0.1, 0.2, 0.3, 0.4]
    patients: 500  # the most of each class that make the masks; the atlas's others test them
    shares: [0.15, 0.3]
    controls: 10  # copies of each mask, shifted at random
    randomised: 20  # patients whose maps are made again with random weights
    # mask: paper  # choose each patient's mask by their true race, which leaks the answer

  # DC gains beside a random network's, and AUC under low-pass and high-pass filters.
  frequency:
    cutoffs: [2, 4, 8, 16, 32, 64]  # cycles across the image
