about: Which changes to the LeNet-5 of 1998 pay?
preset: lenet5
base:
  model.architecture: 6C5-tanh-A2-16C5-tanh-A2-120C1-tanh-84-tanh-10
  train.optimizer: sgd
  train.learning_rate: 0.01
  train.epochs: 3 # published: 12
  validation.folds: 5
variants:
  "1998": {}
  Adadelta: &adadelta {train.optimizer: adadelta, train.learning_rate: 1.0}
  ReLU: {model.architecture: "6C5-A2-16C5-A2-120C1-84-10"}
  max pooling: {model.architecture: "6C5-tanh-P2-16C5-tanh-P2-120C1-tanh-84-tanh-10"}
  dropout: {model.dropout: 0.2}
  Adadelta, ReLU, max pooling: &three {<<: *adadelta, model.architecture: 6C5-P2-16C5-P2-120C1-84-10}
  all four: {<<: *three, model.dropout: 0.2}
