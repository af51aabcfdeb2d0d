"""Measure the notebook's training throughput in plain Keras, on all cores or on the GPU.

Usage: python benchmarks/baseline.py, in a workspace whose data has been prepared.

Prints the images per second as JSON.
"""

import json
import time

import keras
import numpy as np
from keras import layers
from keras.src.legacy.preprocessing.image import ImageDataGenerator

BATCH_SIZE = 64
WARMUP_STEP_COUNT = 20
TIMED_STEP_COUNT = 300


def build_notebook_model() -> keras.Model:
    """Build the network of the Kaggle notebook that the `notebook` preset reproduces."""
    model_layers = [keras.Input((28, 28, 1))]
    for filter_count in (32, 64):
        for kernel_size, stride, padding in ((3, 1, "valid"), (3, 1, "valid"), (5, 2, "same")):
            model_layers += [
                layers.Conv2D(filter_count, kernel_size, stride, padding, activation="relu"),
                layers.BatchNormalization(),
            ]
        model_layers.append(layers.Dropout(0.4))
    model_layers += [
        layers.Flatten(),
        layers.Dense(128, "relu"),
        layers.BatchNormalization(),
        layers.Dropout(0.4),
        layers.Dense(10, "softmax"),
    ]
    return keras.Sequential(model_layers)


def measure_throughput(images: np.ndarray, labels: np.ndarray) -> float:
    """Return the images per second, excluding tracing and the idle time after the last batch."""
    model = build_notebook_model()
    model.compile("adam", "categorical_crossentropy", metrics=["accuracy"])
    generator = ImageDataGenerator(
        rotation_range=10, zoom_range=0.1, width_shift_range=0.1, height_shift_range=0.1
    )
    one_hot_labels = np.eye(10)[labels]
    batches = generator.flow(images / np.float32(255), one_hot_labels, BATCH_SIZE)
    batch_end_times = []
    timer = keras.callbacks.LambdaCallback(
        on_train_batch_end=lambda batch, logs: batch_end_times.append(time.perf_counter())
    )
    step_count = WARMUP_STEP_COUNT + TIMED_STEP_COUNT
    model.fit(batches, steps_per_epoch=step_count, callbacks=timer, verbose=0)
    start_time, *timed_end_times = batch_end_times[WARMUP_STEP_COUNT:]
    return BATCH_SIZE * len(timed_end_times) / (timed_end_times[-1] - start_time)


def main() -> None:
    """Print the throughput on the prepared training set."""
    images = np.load("derived/prepared/images.npy")
    labels = np.load("derived/prepared/labels.npy")
    print(json.dumps(measure_throughput(images, labels)))


if __name__ == "__main__":
    main()
