about: How many feature maps?
preset: lenet-padded
base:
  train.epochs: 2 # published: 30
  train.batch_size: 80
  train.epoch_decay: 0.95
  train.precision: auto
  validation.folds: 3
variants:
  8 maps: {model.architecture: "784-[8C5-P2]-[16C5-P2]-256-10"}
  16 maps: {model.architecture: "784-[16C5-P2]-[32C5-P2]-256-10"}
  24 maps: {model.architecture: "784-[24C5-P2]-[48C5-P2]-256-10"}
  32 maps: {model.architecture: "784-[32C5-P2]-[64C5-P2]-256-10"}
  48 maps: {model.architecture: "784-[48C5-P2]-[96C5-P2]-256-10"}
  64 maps: {model.architecture: "784-[64C5-P2]-[128C5-P2]-256-10"}
