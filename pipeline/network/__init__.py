"""One network: the architecture notation, its Keras model, inference and export."""
