data:
  source: auto                    # auto (data/raw/, or the sample if it is empty), a directory, sample, mnist or kaggle:NAME
  train: null                     # training file or directory; null selects the one with "train" in its name
  test: null                      # test file or directory; null selects the one with "test" in its name
  label_column: null              # name or index (0 is first, -1 last) of the label column or directory level; null infers it
  id_column: null                 # name or index of the id column; null infers it, if there is one
  group_column: null              # column or directory level of rows that share a fold, or none; null infers it
  shape: null                     # [height, width]; null infers it, and resizes image files to at most 64 pixels
  exclude: null                   # CSV of rows that are scored but not trained on, such as part of doubtful-labels.csv
  submission_labels: null         # what to submit for each class: names, indices or a list; null follows the sample
  channels: null                  # values per pixel: 1 for grayscale, 3 for RGB; null infers it
  channels_first: null            # true if a row stores one whole channel after another; null infers it
  transpose: false                # true if images are stored in column-major order, as in EMNIST
  as_is: false                    # true skips the checks for inverted, transposed or rescaled images and non-class labels
  mirror: null                    # URL or directory of the MNIST files; null tries the public mirrors

model:
  architecture: auto              # layers in the notation of `pipeline models`, or a list that members cycle through
  dropout: 0.0                    # dropout rate after each bracketed block and each hidden dense layer
  straighten: auto                # deskewing: target standard deviation of the foreground / image size, or a list; 0 is off
  standardise: auto               # per-image standardization to zero mean and unit variance
  batch_norm: before_activation   # position of batch normalization: none, before_activation or after_activation
  batch_norm_momentum: 0.95       # momentum of batch normalization's moving mean and variance
  zero_output: true               # zero initialization of the output layer's kernel

augment:
  rotation: auto                  # maximum rotation in degrees; members cycle through a list in any augment key
  zoom: auto                      # maximum zoom as a fraction of the image size, drawn per axis
  shift: auto                     # maximum translation as a fraction of the image size, drawn per axis
  flip: auto                      # random flips, and test-time augmentation (TTA): none, horizontal, vertical or both
  invert: auto                    # random inversion of half of the images, and test-time augmentation (TTA) with it
  fill: auto                      # fill mode outside the image: constant (black) or nearest (the edge pixel)
  interpolation: nearest          # resampling method of rotation, zoom and shift: nearest, or bilinear (which blurs)

train:
  budget: 65.0                    # compute budget per member for `auto` values, in seconds of one fast CPU core
  epochs: auto                    # epochs per member; an epoch samples as many images as there are training rows
  batch_size: auto                # images per training step
  learning_rate: 0.003            # peak learning rate; with muon, only of the weights that muon_rate does not cover
  optimizer: muon                 # optimization algorithm: muon, adam, adadelta, rmsprop or sgd
  backend: tensorflow             # Keras backend: tensorflow, jax or torch
  precision: auto                 # compute dtype: auto (bfloat16 where the hardware supports it), bfloat16 or float32
  label_smoothing: auto           # fraction of each target that is spread uniformly over the classes
  balance: auto                   # strength of class-balanced sampling: 0 keeps the class frequencies, 1 makes them equal
  focus: auto                     # weight of hard-example sampling after a warm start or the first epoch; 0 is uniform
  pilot_epochs: auto              # epochs of the two warm-start models, each pretrained on half of the rows; 0 is off
  schedule: linear                # learning rate decay: linear (to zero) or exponential
  warmup: 0.05                    # fraction of the steps used for linear learning rate warmup
  epoch_decay: 0.95               # learning rate factor per epoch of the exponential schedule; 1 is a constant rate
  muon_rate: 0.045                # muon's peak learning rate, for every kernel except the first and the last
  muon_decay: 0.02                # muon's weight decay, for every kernel except the first and the last
  freeze_layers: auto             # number of leading layers to freeze, with muon; at most half of the hidden layers
  freeze_after: 0.25              # fraction of the steps before freeze_layers applies; after a warm start it is 0

validation:
  metric: auto                    # validation metric: auto (inferred), accuracy, balanced_accuracy, macro_f1, log_loss or auc
  folds: 10                       # cross-validation folds, 2 or more; each member's validation set is one fold; 0 is off
  seed: 0                         # random seed of the stratified split into folds

ensemble:
  size: 15                        # number of members: the networks that are trained and averaged
  seed: 0                         # base random seed: member i uses seed + i
  pseudo_labels: null             # minimum probability to pseudo-label a test image, if the rules allow it; null is off
