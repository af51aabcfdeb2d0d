about: Which Keras backend trains the padded LeNet soonest?
preset: lenet-padded
base:
  train.epochs: 2 # published: 10
  validation.folds: 5
cost: seconds
margin: 0.2
variants:
  tensorflow: {train.backend: tensorflow}
  jax: {train.backend: jax}
  torch: {train.backend: torch}
