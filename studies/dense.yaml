about: How large a dense layer?
preset: lenet-padded
base:
  train.epochs: 2 # published: 30
  train.batch_size: 80
  train.epoch_decay: 0.95
  train.precision: auto
  validation.folds: 3
variants:
  none: {model.architecture: "784-[32C5-P2]-[64C5-P2]-10"}
  32 units: {model.architecture: "784-[32C5-P2]-[64C5-P2]-32-10"}
  64 units: {model.architecture: "784-[32C5-P2]-[64C5-P2]-64-10"}
  128 units: {model.architecture: "784-[32C5-P2]-[64C5-P2]-128-10"}
  256 units: {model.architecture: "784-[32C5-P2]-[64C5-P2]-256-10"}
  512 units: {model.architecture: "784-[32C5-P2]-[64C5-P2]-512-10"}
  1024 units: {model.architecture: "784-[32C5-P2]-[64C5-P2]-1024-10"}
  2048 units: {model.architecture: "784-[32C5-P2]-[64C5-P2]-2048-10"}
