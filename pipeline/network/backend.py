"""The active Keras backend: its device, its precision, and faster layers for training."""

import functools
from typing import Any

import keras
import numpy as np

from pipeline.fingerprint import WORKER_MODULE, compute_code_digest
from pipeline.network.runtime import Runtime, get_cpu_precision, get_library_versions

BACKEND_NAME = keras.backend.backend()
MIN_BFLOAT16_COMPUTE_CAPABILITY = 8  # NVIDIA Ampere
# Read at import, because the process keeps running this code even if the files are upgraded.
LIBRARY_VERSIONS = get_library_versions(BACKEND_NAME)
CODE_DIGEST = compute_code_digest(WORKER_MODULE)

if BACKEND_NAME == "tensorflow":
    import tensorflow as tf

    class TrainingBatchNorm(keras.layers.BatchNormalization):
        """BatchNormalization on TensorFlow's fused kernel, which Keras does not use."""

        def call(self, inputs: Any, training: bool | None = None) -> Any:
            """Normalize `inputs`, and update the moving statistics if `training`."""
            if not training or len(inputs.shape) != 4:
                return super().call(inputs, training=training)
            outputs, mean, variance = tf.compat.v1.nn.fused_batch_norm(
                inputs,
                *(weight.value for weight in self.weights),
                epsilon=self.epsilon,
                exponential_avg_factor=1 - self.momentum,
            )
            self.moving_mean.assign(mean)
            self.moving_variance.assign(variance)
            return outputs

    class TrainingConv2D(keras.layers.Conv2D):
        """Conv2D with explicit padding if the input's height is less than the kernel's.

        On AVX2, oneDNN has no optimized gradient for that case and is 20 times slower.
        """

        def convolution_op(self, inputs: Any, kernel: Any) -> Any:
            """Convolve `inputs` with `kernel`."""
            kernel_size, stride = self.kernel_size[0], self.strides[0]
            if inputs.shape[1] >= kernel_size:
                return super().convolution_op(inputs, kernel)
            spatial_padding = []
            for length in inputs.shape[1:3]:
                total = max(0, kernel_size - (length - 1) % stride - 1)
                spatial_padding.append((total // 2, total - total // 2))
            padded = tf.pad(inputs, [(0, 0), *spatial_padding, (0, 0)])
            return tf.nn.conv2d(padded, kernel, stride, "VALID")
else:
    TrainingBatchNorm = keras.layers.BatchNormalization  # type: ignore[misc]
    TrainingConv2D = keras.layers.Conv2D  # type: ignore[misc]


@functools.cache
def get_runtime(precision: str) -> Runtime:
    """Describe this process, resolving a `precision` of `auto` for its device."""
    device, compute_capability = _detect_device()
    if precision == "auto" and device == "cpu":
        precision = get_cpu_precision(BACKEND_NAME)
    elif precision == "auto":
        has_bfloat16 = compute_capability >= MIN_BFLOAT16_COMPUTE_CAPABILITY
        precision = "bfloat16" if has_bfloat16 else "float32"
    return Runtime(
        backend=BACKEND_NAME,
        device=device,
        precision=precision,
        versions=LIBRARY_VERSIONS,
        code=CODE_DIGEST,
    )


def get_dtype_policy(precision: str) -> str:
    """Return the name of the Keras dtype policy for a value of `train.precision`."""
    return "mixed_bfloat16" if get_runtime(precision).precision == "bfloat16" else "float32"


def move_to_device(images: np.ndarray) -> Any:
    """Copy `images` to the device on JAX. Other backends keep the memory-mapped array."""
    return keras.ops.convert_to_tensor(images) if BACKEND_NAME == "jax" else images


def _detect_device() -> tuple[str, float]:
    """Return the default device type, and its CUDA compute capability or 0."""
    if BACKEND_NAME == "tensorflow":
        gpus = tf.config.list_physical_devices("GPU")
        if not gpus:
            return "cpu", 0
        details = tf.config.experimental.get_device_details(gpus[0])
        return "gpu", details.get("compute_capability", [0])[0]
    device = keras.ops.zeros(1).device
    if BACKEND_NAME == "jax":
        return device.platform.lower(), float(getattr(device, "compute_capability", 0))
    import torch

    if device.type == "cuda":
        return "gpu", torch.cuda.get_device_capability()[0]
    return device.type, 0
