"""The faster training layers against the Keras layers that they replace."""

import keras
import numpy as np
import pytest

from pipeline.network.backend import TrainingBatchNorm, TrainingConv2D


def test_training_batch_norm_equals_the_keras_layer():
    inputs = np.random.default_rng(0).normal(3, 2, (16, 9, 9, 4)).astype("float32")
    layer = TrainingBatchNorm(momentum=0.9)
    reference_layer = keras.layers.BatchNormalization(momentum=0.9)
    expected = reference_layer(inputs, training=True)
    np.testing.assert_allclose(layer(inputs, training=True), expected, atol=1e-4)
    np.testing.assert_allclose(layer.get_weights(), reference_layer.get_weights(), atol=1e-3)


@pytest.mark.parametrize(
    ("kernel_size", "stride"), [(3, 1), (3, 2), (4, 3), (5, 1), (5, 2), (2, 3)]
)
def test_explicitly_padded_convolution_equals_the_keras_layer(kernel_size, stride):
    for image_size in [(1, 1), (1, 6), (2, 2), (2, 7), (4, 3)]:
        inputs = np.random.default_rng(0).normal(size=(2, *image_size, 3)).astype("float32")
        reference_layer = keras.layers.Conv2D(4, kernel_size, stride, "same")
        expected = reference_layer(inputs)
        layer = TrainingConv2D(4, kernel_size, stride, "same")
        layer.build(inputs.shape)
        layer.set_weights(reference_layer.get_weights())
        np.testing.assert_allclose(layer(inputs), expected, atol=1e-5)
