"""Architectures and batch sizes that fit an image size and a row count."""

import math

DIGIT_ARCHITECTURE = "784-[32C3-32C3-32C5S2]-[64C3-64C3-64C5S2]-128-10"  # Chris Deotte's
# Multiples of 16: with other filter counts, oneDNN's batch norm is 30 times slower.
BASE_FILTER_COUNTS = (16, 32, 48, 64, 96)
MAX_FILTER_COUNT = 256
LARGE_IMAGE_SIZE = 40  # Larger images are first downsampled by a strided convolution,
STEM_OUTPUT_SIZE = 32  # to at most this size.
SMALL_IMAGE_SIZE = 16  # Smaller images get a convolution at full resolution first.
MIN_BLOCK_INPUT_SIZE = 5
MIN_BATCH_SIZE, MAX_BATCH_SIZE = 32, 128
MIN_STEPS_PER_EPOCH = 16


def generate_architecture(
    height: int, width: int, filter_count: int, use_dropout: bool = False
) -> str:
    """Return blocks that each halve the size and double `filter_count`, as in airbench."""
    short_side, long_side = sorted((height, width))
    tokens = []
    if long_side > LARGE_IMAGE_SIZE:
        stride = math.ceil(long_side / STEM_OUTPUT_SIZE)
        stem_filter_count = max(16, filter_count // 32 * 16)  # half, as a multiple of 16
        tokens.append(f"{stem_filter_count}C{stride + 2}S{stride}")
        short_side, long_side = math.ceil(short_side / stride), math.ceil(long_side / stride)
    if long_side < SMALL_IMAGE_SIZE:
        tokens.append(f"{filter_count}C3same")
    while long_side >= MIN_BLOCK_INPUT_SIZE:
        downsampling = "P2" if short_side >= 2 else "S2"  # Pooling would leave an empty output.
        tokens += [f"{filter_count}C3{downsampling}", f"{filter_count}C3same"]
        short_side, long_side = short_side // 2, long_side // 2
        filter_count = min(2 * filter_count, MAX_FILTER_COUNT)
    return "-".join([*tokens, "GP-D20" if use_dropout else "GP", "10"])


def adapt_digit_architecture(height: int, width: int) -> str:
    """Return DIGIT_ARCHITECTURE with the given input size as its first token."""
    _, layers = DIGIT_ARCHITECTURE.split("-", 1)
    return f"{height * width}-{layers}"


def replace_output_size(architecture: str, class_count: int) -> str:
    """Replace the placeholder 10 at the end of `architecture`. The network is the same."""
    hidden_layers, _ = architecture.rsplit("-", 1)
    return f"{hidden_layers}-{class_count}"


def choose_batch_size(row_count: int) -> int:
    """Return a batch size that leaves a small dataset enough steps per epoch."""
    return min(MAX_BATCH_SIZE, max(MIN_BATCH_SIZE, row_count // MIN_STEPS_PER_EPOCH))
