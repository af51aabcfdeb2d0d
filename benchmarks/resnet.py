"""Fine-tune a pretrained ResNet-18 in the style of fastai, for a given time on all cores.

Usage: python benchmarks/resnet.py SECONDS [--flips], in a prepared workspace.

Prints the test accuracy as JSON. Only training counts towards SECONDS.
"""

import argparse
import json
import math
import time
from pathlib import Path

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import nn
from torch.nn import functional

from pipeline.data import validation
from pipeline.data.dataset import Dataset
from pipeline.network import runtime
from pipeline.workspace.data_loader import DataLoader
from pipeline.workspace.paths import Workspace

WEIGHTS_REPOSITORY = "timm/resnet18.a1_in1k"
USE_BFLOAT16 = runtime.get_cpu_precision("torch") == "bfloat16"
INPUT_SIZE = 64
BATCH_SIZE = 64
MAX_LEARNING_RATE = 0.002
WARMUP_FRACTION = 0.25
IMAGENET_MEAN = torch.tensor([0.485, 0.456, 0.406])[:, None, None]
IMAGENET_STD = torch.tensor([0.229, 0.224, 0.225])[:, None, None]
STAGE_CHANNELS = [(64, 64), (64, 128), (128, 256), (256, 512)]  # input and output


class BasicBlock(nn.Module):
    """ResNet's residual block. It halves the resolution if it doubles the channels."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        stride = out_channels // in_channels
        self.conv1 = nn.Conv2d(in_channels, out_channels, 3, stride, padding=1, bias=False)
        self.conv2 = nn.Conv2d(out_channels, out_channels, 3, padding=1, bias=False)
        self.bn1 = nn.BatchNorm2d(out_channels)
        self.bn2 = nn.BatchNorm2d(out_channels)
        projection = [
            nn.Conv2d(in_channels, out_channels, 1, stride, bias=False),
            nn.BatchNorm2d(out_channels),
        ]
        self.downsample = nn.Sequential(*projection) if stride > 1 else nn.Identity()

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        """Apply both convolutions, and add the shortcut."""
        hidden = self.bn1(self.conv1(inputs)).relu()
        residual = self.bn2(self.conv2(hidden))
        return (residual + self.downsample(inputs)).relu()


def load_pretrained_model(class_count: int) -> nn.Module:
    """Build ResNet-18 with timm's weights and a new head. timm itself would need torchvision."""
    model = nn.Sequential()  # The module names must match the keys of the weights.
    model.add_module("conv1", nn.Conv2d(3, 64, 7, stride=2, padding=3, bias=False))
    model.add_module("bn1", nn.BatchNorm2d(64))
    model.add_module("pool", nn.Sequential(nn.ReLU(), nn.MaxPool2d(3, stride=2, padding=1)))
    for stage_number, (in_channels, out_channels) in enumerate(STAGE_CHANNELS, start=1):
        blocks = BasicBlock(in_channels, out_channels), BasicBlock(out_channels, out_channels)
        model.add_module(f"layer{stage_number}", nn.Sequential(*blocks))
    model.add_module("global_pool", nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten()))
    model.add_module("fc", nn.Linear(512, 1000))
    weights_path = hf_hub_download(WEIGHTS_REPOSITORY, "model.safetensors")
    model.load_state_dict(load_file(weights_path))
    model.fc = nn.Linear(512, class_count)
    return model.to(memory_format=torch.channels_last)


def preprocess_images(images: np.ndarray, affine_matrices: torch.Tensor) -> torch.Tensor:
    """Transform and resize uint8 images to (count, 3, INPUT_SIZE, INPUT_SIZE), and normalize."""
    inputs = torch.tensor(images).permute(0, 3, 1, 2) / 255
    grid_shape = [len(inputs), 1, INPUT_SIZE, INPUT_SIZE]
    grid = functional.affine_grid(affine_matrices, grid_shape, align_corners=False)
    resized = functional.grid_sample(inputs, grid, padding_mode="border", align_corners=False)
    normalized = (resized - IMAGENET_MEAN) / IMAGENET_STD
    return normalized.contiguous(memory_format=torch.channels_last)


def draw_affine_matrices(count: int, use_flips: bool) -> torch.Tensor:
    """Draw (count, 2, 3) matrices with up to 10 degrees of rotation, 10% zoom and 5% shift."""
    rotation_noise, zoom_noise, x_noise, y_noise = 2 * torch.rand(4, count) - 1
    angles = math.radians(10) * rotation_noise
    scales = 1 + 0.1 * zoom_noise
    cosines = scales * torch.cos(angles)
    sines = scales * torch.sin(angles)
    flip_signs = torch.randint(2, (count,)) * 2 - 1 if use_flips else 1
    first_row = [cosines * flip_signs, -sines, 0.1 * x_noise]  # The grid spans -1 to 1.
    second_row = [sines * flip_signs, cosines, 0.1 * y_noise]
    return torch.stack(first_row + second_row, dim=1).view(-1, 2, 3)


def compute_learning_rate(progress: float) -> float:
    """Return the one-cycle schedule's learning rate for `progress` from 0 to 1."""
    if progress < WARMUP_FRACTION:
        distance_from_maximum = 1 - progress / WARMUP_FRACTION
    else:
        distance_from_maximum = (progress - WARMUP_FRACTION) / (1 - WARMUP_FRACTION)
    return MAX_LEARNING_RATE * (1 + math.cos(math.pi * distance_from_maximum)) / 2


def fine_tune(model: nn.Module, dataset: Dataset, seconds: float, use_flips: bool) -> float:
    """Train for `seconds` of wall time, and return the number of completed epochs."""
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    row_count = len(dataset.labels)
    pending_indices = np.empty(0, int)
    step_count = 0
    start_time = time.perf_counter()
    while (progress := (time.perf_counter() - start_time) / seconds) < 1:
        if len(pending_indices) < BATCH_SIZE:
            pending_indices = np.append(pending_indices, torch.randperm(row_count).numpy())
        batch_indices, pending_indices = np.split(pending_indices, [BATCH_SIZE])
        optimizer.param_groups[0]["lr"] = compute_learning_rate(progress)
        affine_matrices = draw_affine_matrices(BATCH_SIZE, use_flips)
        inputs = preprocess_images(dataset.images[batch_indices], affine_matrices)
        targets = torch.tensor(dataset.labels[batch_indices]).long()
        with torch.autocast("cpu", torch.bfloat16, enabled=USE_BFLOAT16):
            loss = functional.cross_entropy(model(inputs), targets)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        step_count += 1
    return step_count * BATCH_SIZE / row_count


@torch.no_grad()
def predict_classes(model: nn.Module, images: np.ndarray) -> np.ndarray:
    """Return each image's predicted class index."""
    model.eval()
    batch_predictions = []
    with torch.autocast("cpu", torch.bfloat16, enabled=USE_BFLOAT16):
        for batch in np.array_split(images, len(images) // BATCH_SIZE + 1):
            identity_matrices = torch.eye(2, 3).expand(len(batch), 2, 3)
            logits = model(preprocess_images(batch, identity_matrices))
            batch_predictions.append(logits.argmax(dim=1))
    return torch.cat(batch_predictions).numpy()


def main() -> None:
    """Fine-tune on the prepared training set, and print the accuracy and the epoch count."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seconds", type=float, help="the training time")
    parser.add_argument("--flips", action="store_true", help="augment with horizontal flips")
    args = parser.parse_args()

    torch.manual_seed(0)
    workspace = Workspace(Path())
    dataset = Dataset.load(workspace.prepared_directory)
    loader = DataLoader(workspace, workspace.load_params().data)
    test_set = loader.load_required_input(dataset.schema, None).image_set
    is_scored = ~np.isin(test_set.image_hashes, dataset.image_hashes)  # as in `evaluate`

    model = load_pretrained_model(len(dataset.schema.classes))
    epoch_count = fine_tune(model, dataset, args.seconds, args.flips)
    predicted_classes = predict_classes(model, test_set.images)
    is_correct = predicted_classes == validation.encode_test_labels(test_set, dataset.schema)
    print(json.dumps({"accuracy": is_correct[is_scored].mean(), "epochs": round(epoch_count, 1)}))


if __name__ == "__main__":
    main()
