"""Near-duplicate detection finds copies, and no images that are merely similar."""

import io

import numpy as np
import pytest
from PIL import Image
from support import load_digits

from pipeline.data import duplicates


def find_pairs(images):
    images = np.clip(images, 0, 255).astype("uint8").reshape(*images.shape[:3], -1)
    pairs = duplicates.find_near_duplicate_pairs(images, np.arange(len(images)))
    return set(map(tuple, pairs.tolist()))


def load_digit_images():
    return load_digits()[0].reshape(-1, 28, 28).astype(int)


def add_noise(images, amplitude):
    return images + np.random.default_rng(0).integers(-amplitude, amplitude + 1, images.shape)


def reencode_as_jpeg(image):
    buffer = io.BytesIO()
    Image.fromarray(image.astype("uint8")).save(buffer, "JPEG", quality=80)
    return np.array(Image.open(buffer))


@pytest.mark.parametrize(
    "create_copies",
    [
        pytest.param(lambda images: add_noise(images, 3), id="weak noise"),
        pytest.param(lambda images: add_noise(images, 10), id="strong noise"),
        pytest.param(lambda images: list(map(reencode_as_jpeg, images)), id="jpeg"),
        pytest.param(lambda images: images + 10, id="brightness offset"),
        pytest.param(lambda images: images * 0.95, id="brightness factor"),
    ],
)
def test_copies_are_paired_with_their_originals(create_copies):
    images = load_digit_images()[:2000]
    pairs = find_pairs(np.concatenate([images, create_copies(images[:100])]))
    assert pairs == {(index, 2000 + index) for index in range(100)}


@pytest.mark.parametrize("shape", [(12, 12, 1), (17, 45, 3), (1, 200, 1), (200, 1, 3), (96, 96, 3)])
def test_copies_are_found_at_any_shape(shape):
    images = np.random.default_rng(1).integers(0, 256, (20, *shape))
    assert find_pairs(np.concatenate([images, add_noise(images[:1], 3)])) == {(0, 20)}


def test_distinct_digits_are_not_paired():
    assert not find_pairs(load_digit_images())


def test_images_with_one_pattern_and_strong_independent_noise_are_not_paired():
    images = add_noise(np.full((500, 16, 16), 50), 30)
    images[:, :, 6:8] += 150
    assert not find_pairs(images)


@pytest.mark.parametrize("size", [2, 8])
def test_tiny_images_are_not_paired(size):
    image = np.random.default_rng(1).integers(0, 256, (1, size, size))
    assert not find_pairs(add_noise(image.repeat(50, axis=0), 2))


def test_low_contrast_images_are_not_paired():
    gradients = np.tile(100 + np.arange(16), (200, 16, 1))
    assert not find_pairs(add_noise(gradients, 1))
    assert not find_pairs(np.arange(256).repeat(16 * 16).reshape(-1, 16, 16))


def test_images_that_differ_in_a_small_region_are_not_paired():
    images = np.random.default_rng(0).integers(0, 200, (1, 64, 64)).repeat(2, axis=0)
    images[1, 31:33, 31:33] += 50
    assert not find_pairs(images)


def test_pair_count_is_linear_for_identical_images():
    pairs = find_pairs(load_digit_images()[:1].repeat(2000, axis=0))
    assert 1999 <= len(pairs) <= duplicates.TREE_COUNT * 2000


def test_result_does_not_depend_on_batch_size(monkeypatch):
    images = add_noise(load_digit_images()[:30].repeat(10, axis=0), 5)
    expected = find_pairs(images)
    monkeypatch.setattr(duplicates, "BATCH_VALUE_COUNT", 1)
    assert find_pairs(images) == expected
