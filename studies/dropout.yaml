about: How much dropout?
preset: lenet-padded
base:
  train.epochs: 3 # published: 30
  train.batch_size: 80
  train.epoch_decay: 0.95
  train.precision: auto
  validation.folds: 3
  model.architecture: 784-[32C5-P2]-[64C5-P2]-128-10
variants:
  0%: {model.dropout: 0}
  10%: {model.dropout: 0.1}
  20%: {model.dropout: 0.2}
  30%: {model.dropout: 0.3}
  40%: {model.dropout: 0.4}
  50%: {model.dropout: 0.5}
  60%: {model.dropout: 0.6}
  70%: {model.dropout: 0.7}
