"""Near-duplicate detection on uint8 images of shape (row_count, height, width, channels).

Random projection trees over thumbnails propose at most TREE_COUNT pairs per image, and each pair
is then compared at full resolution. All sums are of integers that their type holds exactly, so
the result depends on neither the BLAS library nor its thread count.
"""

import math
from collections.abc import Iterator

import numpy as np

MIN_PIXEL_COUNT = 144  # Smaller images, such as 8x8, are often similar by chance.
MIN_CONTRAST = 8  # An image's contrast is the standard deviation of its pixel values.
MAX_BRIGHTNESS_DIFFERENCE = 24  # between the mean pixel values

# These limits apply to the difference of two images after its mean is subtracted. Each is the
# lower of a pixel value and a fraction of the lower contrast.
MAX_RMS_DIFFERENCE, MAX_RMS_FRACTION = 12, 0.25
# Averaging over 2x2 blocks halves noise, but not the displaced edge of a similar digit.
MAX_BLOCK_DIFFERENCE, MAX_BLOCK_FRACTION = 18, 0.4

THUMBNAIL_SIZE = 8
MAX_THUMBNAIL_RMS_DIFFERENCE = 6
TREE_COUNT = 8
MAX_LEAF_SIZE = 32
BATCH_VALUE_COUNT = 2**19  # limits the size of temporary arrays
SEED = 0


def find_near_duplicate_pairs(images: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Return pairs of near-duplicates with shape (pair_count, 2), as indices into `images`.

    The pairs connect each set of near-duplicates, but are not all of its pairs.

    Args:
        images: uint8, with shape (row_count, height, width, channels).
        indices: The rows to search.
    """
    _, height, width, _ = images.shape
    if len(indices) < 2 or height * width < MIN_PIXEL_COUNT:
        return np.empty((0, 2), int)
    pairs = indices[_find_candidate_pairs(_create_thumbnails(images, indices))]
    is_near_duplicate = np.empty(len(pairs), bool)
    for batch in _iterate_batches(len(pairs), images[0].size):
        is_near_duplicate[batch] = _compare_images(images[pairs[batch, 0]], images[pairs[batch, 1]])
    return pairs[is_near_duplicate]


def _iterate_batches(item_count: int, values_per_item: int) -> Iterator[slice]:
    batch_size = max(1, BATCH_VALUE_COUNT // values_per_item)
    for start in range(0, item_count, batch_size):
        yield slice(start, start + batch_size)


def _create_thumbnails(images: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Return a flattened, zero-mean thumbnail for each of `indices`, as integers in float32."""
    _, height, width, channel_count = images.shape
    row_pooling = _create_pooling_matrix(height)
    column_pooling = np.kron(_create_pooling_matrix(width), np.eye(channel_count, dtype="float32"))
    cell_sizes = np.outer(row_pooling.sum(axis=1), column_pooling.sum(axis=1)).ravel()
    thumbnails = np.empty((len(indices), len(cell_sizes)), "float32")
    for batch in _iterate_batches(len(indices), images[0].size):
        pixels = images[indices[batch]].reshape(-1, height, width * channel_count)
        row_sums = (row_pooling @ pixels.astype("float32")).reshape(-1, width * channel_count)
        cell_means = np.rint((row_sums @ column_pooling.T).reshape(len(pixels), -1) / cell_sizes)
        thumbnails[batch] = cell_means - np.rint(cell_means.mean(axis=1, keepdims=True))
    return thumbnails


def _create_pooling_matrix(length: int) -> np.ndarray:
    """Return the matrix of shape (cell_count, length) that sums the pixels of each cell."""
    cell_count = min(THUMBNAIL_SIZE, length)
    cell_indices = np.arange(length) * cell_count // length
    return (cell_indices == np.arange(cell_count)[:, None]).astype("float32")


def _find_candidate_pairs(thumbnails: np.ndarray) -> np.ndarray:
    """Pair each thumbnail with the nearest preceding one in its leaf of each tree, if it is close.

    Considering only preceding ones connects all copies in a leaf, where mutual nearest neighbors
    would form separate pairs.
    """
    row_count, feature_count = thumbnails.shape
    max_squared_distance = feature_count * MAX_THUMBNAIL_RMS_DIFFERENCE**2
    squared_norms = np.einsum("ij,ij->i", thumbnails, thumbnails)
    rng = np.random.default_rng(SEED)
    pair_keys = []
    for _ in range(TREE_COUNT):
        all_leaves = _partition_into_leaves(thumbnails, rng)
        leaf_count, leaf_size = all_leaves.shape
        order_penalty = np.triu(np.full((leaf_size, leaf_size), np.inf, "float32"))
        for batch in _iterate_batches(leaf_count, leaf_size * feature_count):
            leaves = all_leaves[batch]
            features, norms = thumbnails[leaves], squared_norms[leaves]
            distances = (-2 * features) @ features.swapaxes(1, 2)
            distances += norms[:, None, :]
            distances += order_penalty
            nearest = distances.argmin(axis=2)
            neighbors = np.take_along_axis(leaves, nearest, axis=1)
            squared_distances = np.take_along_axis(distances, nearest[..., None], axis=2)[..., 0]
            is_close = (squared_distances + norms <= max_squared_distance) & (neighbors != leaves)
            lower, upper = np.sort([leaves[is_close], neighbors[is_close]], axis=0)
            pair_keys.append(lower * row_count + upper)
    return np.column_stack(np.divmod(np.unique(np.concatenate(pair_keys)), row_count))


def _partition_into_leaves(thumbnails: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Split recursively at the median of random projections.

    Returns:
        Row indices with shape (leaf_count, leaf_size). Repeated indices pad the leaves.
    """
    row_count, feature_count = thumbnails.shape
    depth = ((row_count - 1) // MAX_LEAF_SIZE).bit_length()
    leaf_size = math.ceil(row_count / 2**depth)
    directions = rng.choice(np.array([-1, 1], "float32"), (depth, feature_count))
    nodes = np.resize(rng.permutation(row_count), (1, leaf_size * 2**depth))
    index_bit_count = row_count.bit_length()
    for projections in directions @ thumbnails.T:
        # The low bits of a key hold the row index, which breaks ties.
        keys = (projections.astype("int64")[nodes] << index_bit_count) | nodes
        keys.sort(axis=1)
        nodes = (keys & (2**index_bit_count - 1)).reshape(2 * len(nodes), -1)
    return nodes


def _compare_images(first_images: np.ndarray, second_images: np.ndarray) -> np.ndarray:
    """Return a mask of the rows in which the two batches hold near-duplicates."""
    differences = first_images.astype("int16") - second_images
    mean_difference, rms_difference = _compute_mean_and_std(differences)
    _, first_contrast = _compute_mean_and_std(first_images)
    _, second_contrast = _compute_mean_and_std(second_images)
    contrast = np.minimum(first_contrast, second_contrast)

    # The blocks overlap, and average the channels, since JPEG subsamples the colors.
    block_sums, block_size = differences.sum(axis=3, dtype="int32"), differences.shape[3]
    for _ in range(2):
        if block_sums.shape[1] > 1:
            block_sums, block_size = block_sums[:, 1:] + block_sums[:, :-1], 2 * block_size
        block_sums = block_sums.swapaxes(1, 2)
    block_difference = np.maximum(
        block_sums.max(axis=(1, 2)) / block_size - mean_difference,
        mean_difference - block_sums.min(axis=(1, 2)) / block_size,
    )
    return (
        (contrast >= MIN_CONTRAST)
        & (np.abs(mean_difference) <= MAX_BRIGHTNESS_DIFFERENCE)
        & (rms_difference <= np.minimum(MAX_RMS_DIFFERENCE, MAX_RMS_FRACTION * contrast))
        & (block_difference <= np.minimum(MAX_BLOCK_DIFFERENCE, MAX_BLOCK_FRACTION * contrast))
    )


def _compute_mean_and_std(images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean and the standard deviation of each image, from exact sums."""
    values = images.reshape(len(images), -1).astype("float64")
    means = values.mean(axis=1)
    variances = np.einsum("ij,ij->i", values, values) / values.shape[1] - means**2
    return means, np.sqrt(variances.clip(0))
