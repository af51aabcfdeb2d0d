# Each preset lists how it differs from the defaults in schema.py.

default:
  about: planned for your data; on MNIST, Chris Deotte's network on a short schedule
  model: {architecture: auto, straighten: auto, standardise: auto}
  augment: {rotation: auto, zoom: auto, shift: auto, fill: auto, flip: auto, invert: auto}
  train:
    epochs: auto
    pilot_epochs: auto
    focus: auto
    balance: auto
    batch_size: auto
    freeze_layers: auto
    label_smoothing: auto

quick:
  about: two small networks, for a first submission
  model: {architecture: 784-32C3-32C3-P2-64C3-64C3-P2-128C3-10}
  train: {epochs: 2.5, focus: 0.85}
  ensemble: {size: 2}

best:
  about: three architectures, with and without deskewing, trained longer
  model:
    architecture:
      - 784-[32C3-32C3-32C5S2]-[64C3-64C3-64C5S2]-128-10
      - 784-32C3-32C3-P2-64C3-64C3-P2-128C3-10
      - 784-32C5-P2-64C3-96C3-P2-128C3-10
    straighten: [0.2, 0]
  augment: {rotation: 15, zoom: 0.2, shift: 0.08}
  train: {epochs: 4, freeze_layers: 1}

notebook:
  about: Chris Deotte's published configuration; hours on a CPU
  model: &plain-model
    batch_norm: after_activation
    batch_norm_momentum: 0.99
    dropout: 0.4
    zero_output: false
  augment: {rotation: 10, zoom: 0.1, shift: 0.1, fill: nearest, interpolation: bilinear}
  train: &plain-train
    epochs: 30
    focus: 0
    batch_size: 64
    optimizer: adam
    learning_rate: 0.001
    schedule: exponential
    warmup: 0
    epoch_decay: 0.95
    label_smoothing: 0
    precision: float32

fashion:
  about: for Fashion-MNIST
  model: {architecture: "784-[32C3same-32C3same-P2]-[64C3same-64C3same-P2]-128C3-128-10"}
  augment: {rotation: 0, zoom: 0, shift: 0.04, interpolation: bilinear}
  train: {epochs: 10, focus: 0, freeze_layers: 0}
  ensemble: {size: 4}

lenet5:
  about: LeNet-5 with ReLU and max pooling
  model: &classic-model
    <<: *plain-model
    architecture: 6C5-P2-16C5-P2-120C1-84-10
    batch_norm: none
    dropout: 0
  augment: &no-augment {rotation: 0, zoom: 0, shift: 0, interpolation: bilinear}
  train: &classic-train
    <<: *plain-train
    epochs: 12
    batch_size: 128
    optimizer: adadelta
    learning_rate: 1.0
    epoch_decay: 1
  ensemble: &single {size: 1}

mlp:
  about: the dense network of conx's MNIST tutorial
  model: {<<: *classic-model, architecture: 784-30-30-10, dropout: 0.2}
  augment: *no-augment
  train: {<<: *classic-train, epochs: 40, optimizer: rmsprop, learning_rate: 0.001}
  ensemble: *single

small-cnn:
  about: the convolutional network of conx's MNIST tutorial
  model: {<<: *classic-model, architecture: 16C5-D20-P2-32C5-D20-P2-30-10}
  augment: *no-augment
  train: {<<: *classic-train, epochs: 5, optimizer: rmsprop, learning_rate: 0.001}
  ensemble: *single

lenet-padded:
  about: the padded LeNet of the framework study
  model: {<<: *classic-model, architecture: 6C5same-P2-16C5same-P2-D20-120-10}
  augment: *no-augment
  train: {<<: *classic-train, epochs: 10, batch_size: 64, optimizer: adam, learning_rate: 0.001}
  ensemble: *single
