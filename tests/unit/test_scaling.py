"""The pixel scale, and the checks of test images against the training images."""

import numpy as np
import pytest
from table_support import (
    PIXELS,
    assert_pixels_equal,
    create_frame,
    create_labeled_frame,
    expect_data_error,
    format_csv,
    read_test_csv,
    read_training_csv,
)

UNIT_PIXELS = PIXELS / 255
STANDARDIZED_PIXELS = (UNIT_PIXELS - 0.1307) / 0.3081


def read_training_pixels(pixels, **params):
    return read_training_csv(format_csv(create_labeled_frame(pixels)), **params)


def read_test_pixels(pixels, training_pixels=PIXELS, **params):
    schema = read_training_pixels(training_pixels).schema
    return read_test_csv(format_csv(create_frame(pixels)), schema, **params).images


@pytest.mark.parametrize(("low", "high"), [(-1, 1), (0, 2.55), (0, 65535), (-0.42, 2.82)])
def test_a_linear_scale_is_resolved_from_the_training_file(low, high):
    training_pixels = low + UNIT_PIXELS * (high - low)
    assert_pixels_equal(read_training_pixels(training_pixels).images, PIXELS)
    dark_pixels = PIXELS[:3] // 2  # As training data, these rows would be stretched.
    images = read_test_pixels(low + dark_pixels / 255 * (high - low), training_pixels)
    assert_pixels_equal(images, dark_pixels)
    if high < 100:
        with expect_data_error("line 2:", f"{high:g}", parameter="data.as_is"):
            read_test_pixels(PIXELS, training_pixels)


def test_a_nearly_black_row_is_not_rescaled():
    pixels = PIXELS.copy()
    pixels[3] = pixels[3] > 0
    assert_pixels_equal(read_training_pixels(pixels).images, pixels)


@pytest.mark.parametrize(
    ("pixels", "value"), [(PIXELS, 256), (PIXELS, -1), (UNIT_PIXELS * 2 - 1, 255)]
)
def test_an_outlier_is_rejected(pixels, value):
    pixels = pixels.astype(float)
    pixels[5, 8] = value
    with expect_data_error("line 7:", "pixel8", str(value), parameter="data.as_is"):
        read_training_pixels(pixels)
    assert read_training_pixels(pixels, as_is=True).schema.scale == (pixels.min(), pixels.max())


def test_mixed_scales_in_one_file_are_rejected():
    with expect_data_error("line 60:", "0 to 1", parameter="data.as_is"):
        read_training_pixels(np.concatenate([PIXELS[:-2], UNIT_PIXELS[-2:]]))


@pytest.mark.parametrize(
    ("training_pixels", "test_pixels", "cause"),
    [
        (PIXELS, 255 - PIXELS, "inverted"),
        (PIXELS, 1 - UNIT_PIXELS, "inverted"),
        (PIXELS, PIXELS // 16, "scale"),
        (PIXELS, PIXELS.reshape(-1, 8, 8).swapaxes(1, 2), "transposed"),
        (STANDARDIZED_PIXELS, UNIT_PIXELS, "scale"),
        (STANDARDIZED_PIXELS, UNIT_PIXELS * 2 - 1, "scale"),
        (UNIT_PIXELS * 2 - 1, UNIT_PIXELS, "scale"),
        (UNIT_PIXELS * 2 - 1, STANDARDIZED_PIXELS, "scale"),
        (UNIT_PIXELS - 0.5, UNIT_PIXELS * 2 - 1, "scale"),
        (UNIT_PIXELS * 1023, PIXELS, "scale"),
    ],
)
def test_differently_preprocessed_test_images_are_rejected(training_pixels, test_pixels, cause):
    with expect_data_error("digits.csv", cause, parameter="data.as_is"):
        read_test_pixels(test_pixels, training_pixels)
    assert len(read_test_pixels(test_pixels, training_pixels, as_is=True)) == len(PIXELS)


@pytest.mark.parametrize("pixels", [255 - PIXELS, PIXELS // 16])
def test_the_distribution_check_is_skipped_for_few_rows_or_with_as_is(pixels):
    assert_pixels_equal(read_test_pixels(pixels[:1]), pixels[:1])
    assert_pixels_equal(read_test_pixels(pixels, as_is=True), pixels)


def test_a_few_binary_test_rows_are_ambiguous():
    binary_pixels = (PIXELS[:2] > 0).astype(int)
    with expect_data_error("line 2:", parameter="data.as_is"):
        read_test_pixels(binary_pixels)
    assert_pixels_equal(read_test_pixels(binary_pixels, as_is=True), binary_pixels)
    assert_pixels_equal(read_test_pixels(binary_pixels * 255), binary_pixels * 255)
