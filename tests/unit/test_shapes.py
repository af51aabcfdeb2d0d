"""The image shape and the channel order of flat rows."""

import numpy as np
import pandas as pd
import pytest
from table_support import (
    DIGITS,
    LABELS,
    PIXELS,
    ROW_COUNT,
    create_frame,
    create_labeled_frame,
    expect_data_error,
    format_csv,
    read_download,
    read_test_csv,
    read_training_csv,
)

CHANNEL_GAINS = [1, 0.7, 0.5]
LANDSCAPE_DIGITS = np.pad(DIGITS[:, 2:26], ((0, 0), (0, 0), (2, 2)))[..., None]  # 24x32x1


@pytest.mark.parametrize(
    ("axes", "axis_params"),
    [
        ((0, 1, 2, 3), {}),
        ((0, 2, 1, 3), {"transpose": True}),
        ((0, 3, 1, 2), {"channels_first": True}),
    ],
)
def test_params_override_the_inference(axes, axis_params):
    images = np.random.default_rng(0).integers(0, 256, (ROW_COUNT, 4, 6, 3))
    frame = pd.DataFrame(np.column_stack([images.transpose(axes).reshape(ROW_COUNT, -1), LABELS]))
    params = {"shape": [4, 6], "channels": 3, "label_column": -1} | axis_params
    dataset = read_training_csv(format_csv(frame, header=False), **params)
    np.testing.assert_array_equal(dataset.images, images)
    test = read_test_csv(format_csv(frame.iloc[:, :-1], header=False), dataset.schema, **params)
    np.testing.assert_array_equal(test.images, images)


@pytest.mark.parametrize("axes", [(0, 1, 2, 3), (0, 3, 1, 2)])
def test_the_channel_order_is_inferred(axes):
    images = (PIXELS.reshape(-1, 8, 8, 1) * CHANNEL_GAINS).astype("uint8")
    frame = create_labeled_frame(images.transpose(axes))
    dataset = read_training_csv(format_csv(frame))
    np.testing.assert_array_equal(dataset.images, images)
    test = read_test_csv(format_csv(frame.iloc[:, ::-1]), dataset.schema)
    np.testing.assert_array_equal(test.images, images)


@pytest.mark.parametrize(
    "images",
    [
        LANDSCAPE_DIGITS,
        LANDSCAPE_DIGITS.swapaxes(1, 2),
        LANDSCAPE_DIGITS[:, ::2, ::2],
        LANDSCAPE_DIGITS[:, 3:21],
        np.concatenate([DIGITS, DIGITS[::-1]], axis=2)[:, 7:21, :, None],
        (LANDSCAPE_DIGITS[:, ::2, ::2] * CHANNEL_GAINS).astype("uint8"),
        (DIGITS[:, 6:22, 6:22, None] * CHANNEL_GAINS).astype("uint8"),
    ],
    ids=lambda images: "x".join(map(str, images.shape[1:])),
)
def test_the_pixels_decide_between_shapes_of_equal_size(images):
    rows = images.reshape(ROW_COUNT, -1)
    result = read_download({"data.npz": {"x_train": rows, "y_train": LABELS, "x_test": rows}})
    np.testing.assert_array_equal(result.train.images, images)
    np.testing.assert_array_equal(result.test.images, images)


def test_a_row_width_that_is_no_square_needs_the_shape_param():
    content = format_csv(create_labeled_frame(PIXELS[:, :56]))
    with expect_data_error("digits.csv", "56", parameter="data.shape"):
        read_training_csv(content)
    for shape in ([7, 8], [-1, 8]):
        images = read_training_csv(content, shape=shape).images
        np.testing.assert_array_equal(images, PIXELS[:, :56].reshape(-1, 7, 8, 1))


def test_test_images_must_have_the_training_size():
    schema = read_training_csv(format_csv()).schema
    with expect_data_error("digits.csv", "64", "49"):
        read_test_csv(format_csv(create_frame(PIXELS[:, :49])), schema)
