"""Reference forward passes in plain NumPy. They share no code with the product.

Inputs have shape (row_count, height, width, channels), and `weights` is a Keras model's
`get_weights()`.
"""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

BATCH_NORM_EPSILON = 1e-3  # Keras's default


def apply_convolution(x, kernel, stride=1, padding="valid"):
    kernel_size, input_size = len(kernel), x.shape[1]
    if padding == "same":
        output_size = math.ceil(input_size / stride)
        total_padding = (output_size - 1) * stride + kernel_size - input_size
        # As in TensorFlow, an odd total puts the extra pixel at the end.
        pad_width = (total_padding // 2, total_padding - total_padding // 2)
        x = np.pad(x, [(0, 0), pad_width, pad_width, (0, 0)])
    windows = sliding_window_view(x, (kernel_size, kernel_size), axis=(1, 2))
    return np.einsum("nyxcij,ijck->nyxk", windows[:, ::stride, ::stride], kernel, optimize=True)


def apply_max_pooling(x):
    row_count, height, width, channel_count = x.shape
    windows = x.reshape(row_count, height // 2, 2, width // 2, 2, channel_count)
    return windows.max(axis=(2, 4))


def apply_relu(x):
    return np.maximum(x, 0)


def apply_batch_norm(x, gamma, beta, mean, variance):
    return gamma * (x - mean) / np.sqrt(variance + BATCH_NORM_EPSILON) + beta


def apply_softmax(logits):
    exponentials = np.exp(logits - logits.max(axis=1, keepdims=True))
    return exponentials / exponentials.sum(axis=1, keepdims=True)


def predict_lenet5(images, weights):
    """Return the probabilities of 6C5-P2-16C5-P2-120C1-84-10."""
    kernels, biases = weights[::2], weights[1::2]
    x = images / 255
    x = apply_relu(apply_convolution(x, kernels[0]) + biases[0])
    x = apply_max_pooling(x)
    x = apply_relu(apply_convolution(x, kernels[1]) + biases[1])
    x = apply_max_pooling(x)
    x = apply_relu(apply_convolution(x, kernels[2]) + biases[2])
    x = x.reshape(len(x), -1)
    x = apply_relu(x @ kernels[3] + biases[3])
    return apply_softmax(x @ kernels[4] + biases[4])


def predict_digit_network(images, weights, batch_norm):
    """Return the probabilities of 784-[32C3-32C3-32C5S2]-[64C3-64C3-64C5S2]-128-10."""
    weight_iterator = iter(weights)

    def take_weights(count):
        return [next(weight_iterator) for _ in range(count)]

    def apply_activation_and_batch_norm(x):
        if batch_norm == "before_activation":  # The layer has no bias.
            return apply_relu(apply_batch_norm(x, *take_weights(4)))
        bias, *batch_norm_weights = take_weights(5)
        return apply_batch_norm(apply_relu(x + bias), *batch_norm_weights)

    x = images / 255
    for stride, padding in [(1, "valid"), (1, "valid"), (2, "same")] * 2:
        x = apply_convolution(x, next(weight_iterator), stride, padding)
        x = apply_activation_and_batch_norm(x)
    x = x.reshape(len(x), -1) @ next(weight_iterator)
    x = apply_activation_and_batch_norm(x)
    kernel, bias = take_weights(2)
    return apply_softmax(x @ kernel + bias)
