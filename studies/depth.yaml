about: How many pairs of convolution and pooling?
preset: lenet-padded
base:
  train.epochs: 2 # published: 30
  train.batch_size: 80
  train.epoch_decay: 0.95
  train.precision: auto
  validation.folds: 3
variants:
  1 pair: {model.architecture: "784-[24C5same-P2]-256-10"}
  2 pairs: {model.architecture: "784-[24C5same-P2]-[48C5same-P2]-256-10"}
  3 pairs: {model.architecture: "784-[24C5same-P2]-[48C5same-P2]-[64C5same-P2same]-256-10"}
