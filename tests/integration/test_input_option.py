"""`predict --input` and `inspect --input` on arrays, Parquet and image files."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageDraw
from support import PIXEL_COLUMNS, SUBMISSION_PATH, load_digits, read_csv, run_cli

pytestmark = pytest.mark.usefixtures("trained_workspace")
STROKE_POINTS = {
    "7": [(300, 150), (560, 150), (400, 560)],
    "1": [(700, 100), (690, 500)],
    "2": [(120, 180), (220, 100), (330, 160), (300, 300), (110, 480), (380, 480)],
}


def read_predictions(path):
    return [label for _, label in read_csv(path)[1:]]


@pytest.mark.parametrize("input_path", ["new.npy", "new.parquet", "new.zip", "new"])
def test_predict_and_inspect_accept_every_format(input_path):
    pixels, _ = load_digits()
    pixels = pixels[900:940]
    images = pixels.reshape(-1, 28, 28)
    np.save("new.npy", images)
    pd.DataFrame(pixels, columns=PIXEL_COLUMNS).to_parquet("new.parquet")
    Path("new").mkdir()
    for image_id, image in enumerate(images, start=1):
        Image.fromarray(image).save(f"new/{image_id}.png")
    shutil.make_archive("new", "zip", "new")

    run_cli("predict", "--input", input_path)

    assert read_predictions("submissions/new-3.csv") == read_predictions(SUBMISSION_PATH)[:40]
    assert "40 rows of new" in run_cli("inspect", "--input", input_path)


@pytest.mark.parametrize("digit", STROKE_POINTS)
def test_large_dark_digit_on_light_background_is_classified(digit):
    rng = np.random.default_rng(0)
    background = np.linspace(190, 240, 900) + rng.normal(0, 3, (700, 900))
    pil_image = Image.fromarray(background.astype("uint8")).convert("RGB")
    ImageDraw.Draw(pil_image).line(STROKE_POINTS[digit], fill=(20, 20, 90), width=8, joint="curve")
    pil_image.save("photo.jpg")

    output = run_cli("predict", "--input", "photo.jpg")

    assert f"photo.jpg is {digit} (" in output
    for preprocessing_step in ("inverted", "cropped", "resized to 28x28"):
        assert preprocessing_step in output
    assert not list(Path("submissions").glob("photo*"))
