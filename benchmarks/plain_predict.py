"""Predict with an ensemble in plain Keras: in float32, on all cores, one member after another.

Usage: python benchmarks/plain_predict.py IN.csv OUT.csv BATCH_SIZE, in a trained workspace.

Prints the total seconds that the `predict` calls were idle after their last batch.
"""

import sys
import time
from pathlib import Path

import keras
import pandas as pd


class BatchTimer(keras.callbacks.Callback):
    """Records when the most recent prediction batch ended."""

    def on_predict_batch_end(self, batch: int, logs: object = None) -> None:
        """Set `last_batch_end_time`."""
        self.last_batch_end_time = time.perf_counter()


def main() -> None:
    """Write the submission, and print the idle time."""
    input_path, output_path, batch_size = sys.argv[1:]
    pixels = pd.read_csv(input_path).drop(columns="label").to_numpy("float32")
    images = pixels.reshape(-1, 28, 28, 1)
    timer = BatchTimer()
    probability_sums = 0
    idle_seconds = 0.0
    for model_path in Path("models").glob("*.keras"):
        model = keras.saving.load_model(model_path)
        probability_sums += model.predict(images, int(batch_size), verbose=0, callbacks=[timer])
        idle_seconds += time.perf_counter() - timer.last_batch_end_time
    image_ids = range(1, len(images) + 1)
    predicted_labels = pd.Series(probability_sums.argmax(axis=1), image_ids, name="Label")
    predicted_labels.to_csv(output_path, index_label="ImageId")
    print(idle_seconds)


if __name__ == "__main__":
    main()
