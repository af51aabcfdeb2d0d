"""Drawing augmentation transforms, applying them, and test-time augmentation."""

import numpy as np
import pytest

from pipeline.config.schema import AugmentConfig
from pipeline.network.tta import create_tta_variants
from pipeline.training.augmentation import draw_transforms, preview_transforms
from pipeline.training.step import apply_transforms


@pytest.mark.parametrize("fill_mode", ["constant", "nearest"])
@pytest.mark.parametrize("interpolation", ["nearest", "bilinear"])
def test_keras_transforms_equal_the_scipy_preview(fill_mode, interpolation):
    rng = np.random.default_rng(0)
    config = AugmentConfig(
        rotation=40, zoom=0.3, fill=fill_mode, interpolation=interpolation, flip="both", invert=True
    )
    images = rng.integers(0, 256, (20, 12, 17, 3), "uint8")
    transforms = draw_transforms(config, images.shape[1:], len(images), rng)
    actual = np.asarray(apply_transforms(images, transforms, config, 255))
    expected = preview_transforms(images, transforms, config, 255)
    np.testing.assert_allclose(actual, expected, atol=0.01)
    has_integer_values = np.array_equal(actual, actual.round())
    assert has_integer_values == (interpolation == "nearest")


def test_transforms_span_the_configured_ranges_around_the_image_center():
    config = AugmentConfig(rotation=10, zoom=0.2, shift=0.1)
    transforms = draw_transforms(config, (20, 40, 1), 5000, np.random.default_rng(0))
    affine_matrices = transforms[:, :6].reshape(-1, 2, 3)
    angles = np.arctan2(affine_matrices[:, 1, 0], affine_matrices[:, 0, 0])
    zooms = np.linalg.norm(affine_matrices[..., :2], axis=1)
    center = [19.5, 9.5]
    offset_x, offset_y = (affine_matrices @ [*center, 1] - center).T
    shifts_x = offset_x * np.cos(angles) + offset_y * np.sin(angles)
    shifts_y = offset_y * np.cos(angles) - offset_x * np.sin(angles)

    for values, limit in [(np.degrees(angles), 10), (zooms - 1, 0.2), (shifts_x, 4), (shifts_y, 2)]:
        assert (values.min(), values.max()) == pytest.approx((-limit, limit), rel=0.01)
    zoom_correlation = np.corrcoef(zooms.T)[0, 1]
    assert abs(zoom_correlation) < 0.05


@pytest.mark.parametrize(("flip", "axis"), [("horizontal", 1), ("vertical", 0)])
def test_training_and_tta_use_the_same_flips_and_inversion(flip, axis):
    rng = np.random.default_rng(0)
    config = AugmentConfig(rotation=0, zoom=0, shift=0, flip=flip, invert=True)
    max_pixel_value = 199
    image = rng.integers(0, max_pixel_value + 1, (5, 8, 1), "uint8")
    flipped, inverted = np.flip(image, axis), max_pixel_value - image

    batch = np.array([image] * 60)
    transforms = draw_transforms(config, image.shape, len(batch), rng)
    augmented = np.asarray(apply_transforms(batch, transforms, config, max_pixel_value), "uint8")
    expected = [image, flipped, inverted, max_pixel_value - flipped]
    assert {item.tobytes() for item in augmented} == {item.tobytes() for item in expected}

    variants = create_tta_variants(image[None], config, max_pixel_value)
    np.testing.assert_array_equal(np.concatenate(variants), [image, flipped, inverted])
