"""Makes TensorFlow list a T4 in every Python process that sets KERAS_BACKEND.

Keras then enables XLA, as it does on a real GPU. The computation still runs on the CPU.
"""

import os
import runpy
from pathlib import Path

runpy.run_path(Path(__file__).parents[1] / "offline/sitecustomize.py")

if os.environ.get("KERAS_BACKEND") == "tensorflow":
    import tensorflow as tf

    GPU = tf.config.PhysicalDevice("/physical_device:GPU:0", "GPU")
    DEVICES = [*tf.config.list_physical_devices("CPU"), GPU]

    def list_physical_devices(device_type=None):
        return [device for device in DEVICES if device_type in (None, device.device_type)]

    tf.config.list_physical_devices = list_physical_devices
    tf.config.experimental.get_device_details = lambda device: {"compute_capability": (7, 5)}
