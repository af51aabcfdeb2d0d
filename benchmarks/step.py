"""Compare the training step with PyTorch's: the notebook's network, one core, batches of 128.

Usage: python benchmarks/step.py

The pipeline's step augments the batch and runs Muon, with no frozen layer. PyTorch's is
channels-last, has no augmentation, and runs fused Adam, its cheapest adaptive optimizer. It is
timed in eager mode and with `torch.compile`, and the faster is used. Both use bfloat16 if the CPU
supports it.
"""

import os
import time
from collections.abc import Callable

from pipeline.parallel.worker_process import WORKER_ENVIRONMENT

os.environ.update(WORKER_ENVIRONMENT)  # The libraries read it on import.

import numpy as np
import torch
from torch import nn

from pipeline.config.schema import AugmentConfig, ModelConfig, TrainConfig
from pipeline.network import runtime
from pipeline.training.augmentation import draw_transforms
from pipeline.training.job import MemberConfig
from pipeline.training.step import StepRunner

BATCH_SIZE = 128
STEPS_PER_ROUND = 16
ROUND_COUNT = 9
LEARNING_RATE = 1e-4
INPUT_SHAPE = (28, 28, 1)
USE_BFLOAT16 = runtime.get_cpu_precision("tensorflow") == "bfloat16"
RNG = np.random.default_rng(0)
IMAGES = RNG.integers(0, 256, (BATCH_SIZE, *INPUT_SHAPE), "uint8")
LABELS = RNG.integers(0, 10, BATCH_SIZE)


def create_pipeline_round() -> Callable[[], None]:
    """Return a function that runs one round of the pipeline's training steps."""
    config = MemberConfig(
        model=ModelConfig(),
        augment=AugmentConfig(),
        train=TrainConfig(),
        input_shape=INPUT_SHAPE,
        class_count=10,
        max_pixel_value=255,
    )
    runner = StepRunner(config)
    images = np.array([IMAGES] * STEPS_PER_ROUND)
    labels = np.array([LABELS] * STEPS_PER_ROUND)
    learning_rates = [LEARNING_RATE] * STEPS_PER_ROUND

    def run_round() -> None:
        transforms = [
            draw_transforms(config.augment, INPUT_SHAPE, BATCH_SIZE, RNG)
            for _ in range(STEPS_PER_ROUND)
        ]
        runner.run_steps(images, transforms, labels, learning_rates, frozen_layer_count=0)

    return run_round


def build_pytorch_model() -> nn.Module:
    """Build the notebook's network in PyTorch."""
    layers = []
    in_channels = 1
    for out_channels in (32, 64):
        for kernel_size, stride, padding in ((3, 1, 0), (3, 1, 0), (5, 2, 2)):
            layers += [
                nn.Conv2d(in_channels, out_channels, kernel_size, stride, padding, bias=False),
                nn.BatchNorm2d(out_channels),
                nn.ReLU(inplace=True),
            ]
            in_channels = out_channels
    layers += [
        nn.Flatten(),
        nn.Linear(1024, 128, bias=False),
        nn.BatchNorm1d(128),
        nn.ReLU(),
        nn.Linear(128, 10),
    ]
    return nn.Sequential(*layers).to(memory_format=torch.channels_last)


def create_pytorch_round(use_compile: bool) -> Callable[[], None]:
    """Return a function that runs one round of PyTorch's training steps."""
    model = build_pytorch_model()
    optimizer = torch.optim.Adam(model.parameters(), LEARNING_RATE, fused=True)
    images = torch.tensor(IMAGES).permute(0, 3, 1, 2) / 255
    labels = torch.tensor(LABELS)
    forward = torch.compile(model) if use_compile else model

    def run_round() -> None:
        for _ in range(STEPS_PER_ROUND):
            with torch.autocast("cpu", torch.bfloat16, enabled=USE_BFLOAT16):
                loss = nn.functional.cross_entropy(forward(images), labels, label_smoothing=0.02)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()

    return run_round


def measure_throughput(run_round: Callable[[], None]) -> float:
    """Return the images per second of one round."""
    start_time = time.perf_counter()
    run_round()
    return BATCH_SIZE * STEPS_PER_ROUND / (time.perf_counter() - start_time)


def main() -> None:
    """Print the median throughputs, and the pipeline's speedup over the faster PyTorch mode."""
    round_functions = [
        create_pipeline_round(),
        create_pytorch_round(use_compile=False),
        create_pytorch_round(use_compile=True),
    ]
    for run_round in round_functions:  # The first round includes compilation.
        run_round()
    throughputs = [
        [measure_throughput(run_round) for run_round in round_functions] for _ in range(ROUND_COUNT)
    ]
    pipeline, eager, compiled = np.transpose(throughputs)
    speedups = pipeline / np.maximum(eager, compiled)
    print(
        f"images/s: pipeline {np.median(pipeline):.0f}, eager {np.median(eager):.0f}, "
        f"compiled {np.median(compiled):.0f}"
    )
    print(
        f"ratio: {np.median(speedups):.2f}x, from {speedups.min():.2f} to {speedups.max():.2f} "
        f"over {ROUND_COUNT} alternating rounds"
    )


if __name__ == "__main__":
    main()
