"""Decoding image files: formats, bit depth, alpha, orientation and size."""

import numpy as np
import pytest
from downloads import assert_rejected, create_pixels, encode_image, load_download
from PIL import Image

IMAGES = np.array([create_pixels(index)[:, :6] for index in range(6)])


def encode_with_exif_rotation(pixels):
    exif = Image.Exif()
    exif[0x0112] = 6
    return encode_image(np.rot90(pixels).copy(), exif=exif)


def create_class_directories(encode, suffix="png"):
    return {f"train/{i // 3}/{i}.{suffix}": encode(pixels) for i, pixels in enumerate(IMAGES)}


ENCODERS = {
    "RGB": lambda x: encode_image(np.dstack([x] * 3), "bmp"),
    "palette": lambda x: encode_image(Image.fromarray(x).convert("P"), "gif"),
    "16-bit": lambda x: encode_image(x.astype("uint16") * 257),
    "16-bit TIFF": lambda x: encode_image(x.astype("uint16") * 257, "tiff"),
    "16-bit PGM": lambda x: encode_image(x.astype("uint16") * 257, "ppm"),
    "10 of 16 bits": lambda x: encode_image(x.astype("uint16") * 4),
    "12 of 16 bits": lambda x: encode_image(x.astype("uint16") * 16),
    "8 of 16 bits": lambda x: encode_image(x.astype("uint16")),
    "int32": lambda x: encode_image(x.astype("int32"), "tiff"),
    "signed": lambda x: encode_image(x.astype("int32") * 8 - 1024, "tiff"),
    "float from 0 to 1": lambda x: encode_image(x.astype("float32") / 255, "tiff"),
    "float from -1 to 1": lambda x: encode_image(x.astype("float32") / 127.5 - 1, "tiff"),
    "black on transparent": lambda x: encode_image(np.dstack([0 * x] * 3 + [255 - x])),
    "white on transparent": lambda x: encode_image(np.dstack([0 * x + 255, x])),
    "measurement in band 4": lambda x: encode_image(np.dstack([x, x, x, x % 11 + 1]), "tiff"),
    "EXIF": encode_with_exif_rotation,
}


@pytest.mark.parametrize("mode", ENCODERS)
def test_each_mode_gives_the_original_pixels(mode):
    encode, dark_image = ENCODERS[mode], IMAGES[0] // 4
    download = load_download(create_class_directories(encode) | {"test/0.png": encode(dark_image)})
    np.testing.assert_array_equal(download.train.images, IMAGES[..., None])
    np.testing.assert_array_equal(download.test.image_set.images[0, ..., 0], dark_image)


@pytest.mark.parametrize(
    ("suffix", "image_format"), [("jfif", "jpeg"), ("avif", "avif"), ("WEBP", "webp")]
)
def test_less_common_extensions(suffix, image_format):
    contents = create_class_directories(
        lambda x: encode_image(x, image_format, quality=100), suffix
    )
    images = load_download(contents).train.images
    np.testing.assert_allclose(images[..., 0].astype(int), IMAGES, atol=8)


def test_a_test_image_far_outside_the_training_scale():
    contents = create_class_directories(ENCODERS["10 of 16 bits"])
    contents["test/0.png"] = ENCODERS["16-bit"](IMAGES[0])
    assert_rejected(contents, "test/0.png", "65535", "1020", parameter="data.as_is")
    assert len(load_download(as_is=True).test.image_set.images) == 1


@pytest.mark.parametrize(("shape", "expected"), [(None, (48, 64, 3)), ([20, 10], (20, 10, 3))])
def test_mixed_and_large_sizes_are_resized(shape, expected):
    sizes = [(400, 300)] * 5 + [(30, 30), (900, 1000)]
    contents = {
        f"{index % 2}/{index}.jpg": encode_image(Image.new("RGB", size, "red"), "jpeg")
        for index, size in enumerate(sizes)
    }
    dataset = load_download(contents, shape=shape).dataset
    assert dataset.schema.shape == expected
    np.testing.assert_allclose(dataset.images.reshape(-1, 3) - [255, 0, 0], 0, atol=2)
