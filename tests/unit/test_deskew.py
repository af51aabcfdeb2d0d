"""Deskewing, in NumPy and in Keras."""

import numpy as np
import pytest
from support import create_member_config, load_digits

from pipeline.config.schema import AugmentConfig, ModelConfig
from pipeline.network.builder import build_deskew_model
from pipeline.network.deskew import deskew_images
from pipeline.network.model_spec import ModelSpec
from pipeline.training.augmentation import draw_transforms, preview_transforms, resample_images
from pipeline.training.step import StepRunner, TrainingModel

DIGITS = load_digits()[0][:50].reshape(-1, 28, 28, 1).astype("float32")


def deskew_with_scipy(images, target_std=0.2):
    return deskew_images(images, target_std, 255, np, resample_images)


@pytest.mark.parametrize("seed", range(10))
def test_a_gaussian_becomes_centered_and_uncorrelated_with_the_target_std(seed):
    rng = np.random.default_rng(seed)
    image_size, target_std = rng.integers(40, 60, 2), rng.uniform(0.08, 0.13)
    coordinates = np.indices(image_size).reshape(2, -1)
    whitening_matrix = np.diag(rng.uniform(0.25, 0.4, 2)) + rng.uniform(-0.1, 0.1, (2, 2))
    mean = image_size / 2 + rng.uniform(-4, 4, 2)
    whitened = whitening_matrix @ (coordinates - mean[:, None])
    gaussian = 255 * np.exp(-(whitened**2).sum(axis=0) / 2).reshape(1, *image_size, 1)

    intensities = deskew_with_scipy(gaussian, target_std).ravel()
    centroid = np.average(coordinates, axis=1, weights=intensities)
    np.testing.assert_allclose(centroid, (image_size - 1) / 2, atol=0.1)
    covariance = np.cov(coordinates / (target_std * image_size)[:, None], aweights=intensities)
    np.testing.assert_allclose(covariance, np.eye(2), atol=0.05)


def test_deskewing_commutes_with_inversion():
    expected = 255 - deskew_with_scipy(DIGITS)
    np.testing.assert_allclose(deskew_with_scipy(255 - DIGITS), expected, atol=0.1)


@pytest.mark.parametrize("axis", [1, 2])
def test_deskewing_commutes_with_flips(axis):
    expected = np.flip(deskew_with_scipy(DIGITS), axis)
    np.testing.assert_allclose(deskew_with_scipy(np.flip(DIGITS, axis)), expected, atol=0.1)


@pytest.mark.parametrize("pixel_value", [0.0, 255.0])
def test_a_blank_image_is_unchanged(pixel_value):
    images = np.full((1, 28, 28, 1), pixel_value)
    np.testing.assert_array_equal(deskew_with_scipy(images), images)


def test_training_augments_after_deskewing_as_the_preview_does():
    augment_config = AugmentConfig(rotation=30, interpolation="bilinear")
    model_config = ModelConfig(architecture="10", straighten=0.2, zero_output=False)
    runner = StepRunner(create_member_config(model=model_config, augment=augment_config))
    transforms = draw_transforms(augment_config, (28, 28, 1), len(DIGITS), np.random.default_rng(0))

    expected = preview_transforms(deskew_with_scipy(DIGITS), transforms, augment_config, 255)
    _deskew_layer, *later_layers = runner.network.layers
    for layer in later_layers:
        expected = layer(expected)
    training_model = TrainingModel(runner, frozen_layer_count=0)
    np.testing.assert_allclose(training_model([DIGITS, transforms]), expected, atol=1e-3)


@pytest.mark.parametrize("shape", [(28, 28, 1), (9, 14, 3), (1, 12, 1), (7, 1, 2)])
def test_the_keras_deskew_model_equals_scipy_and_compiles_with_xla(shape):
    rng = np.random.default_rng(0)
    images = rng.integers(256, size=(6, *shape)) * (rng.random((6, *shape)) < 0.3)
    images = np.concatenate([images, 255 - images]).astype("float32")
    deskew_model = build_deskew_model(ModelSpec(ModelConfig(straighten=0.2), shape, class_count=10))
    deskew_model.jit_compile = True
    actual = deskew_model.predict_on_batch(images)
    np.testing.assert_allclose(actual, deskew_with_scipy(images), atol=0.1)
