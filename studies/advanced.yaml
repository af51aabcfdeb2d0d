about: Do small kernels, strides, batch norm and augmentation pay?
preset: lenet-padded
base:
  train.epochs: 2 # published: 30
  train.batch_size: 64
  train.epoch_decay: 0.95
  train.precision: auto
  validation.folds: 5
  model.dropout: 0.4
variants:
  basic: {model.architecture: "784-[32C5-P2]-[64C5-P2]-128-10"}
  C3-C3 for C5: {model.architecture: "784-[32C3-32C3-P2]-[64C3-64C3-P2]-128-10"}
  C5S2 for P2: {model.architecture: "784-[32C5-32C5S2]-[64C5-64C5S2]-128-10"}
  both, batch norm: &both
    model.architecture: 784-[32C3-32C3-32C5S2]-[64C3-64C3-64C5S2]-128-10
    model.batch_norm: after_activation
  both, batch norm, augmented:
    <<: *both
    augment: {rotation: 10, zoom: 0.1, shift: 0.1, fill: nearest}
