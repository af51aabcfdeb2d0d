"""Loading image files into an `ImageSet`."""

from collections.abc import Sequence

import numpy as np

from pipeline.config.schema import DataConfig
from pipeline.data import joins
from pipeline.data.image_set import ImageSet
from pipeline.data.layout import ImageSource
from pipeline.data.listing import DataFile
from pipeline.data.schema import ImageFormat, Schema
from pipeline.errors import DataError
from pipeline.formatting import format_count
from pipeline.progress import ProgressCallback


def load_image_source(
    source: ImageSource, config: DataConfig, schema: Schema | None, on_progress: ProgressCallback
) -> ImageSet:
    """Read image files. Without a `schema`, they are training data and set the format."""
    from pipeline.data.readers.images import CorruptedImageError

    try:
        images, image_format, notes = read_image_files(
            source.files, source.name, config, schema, on_progress, source.is_single_input
        )
    except CorruptedImageError as error:
        rows = f" and their rows in {source.table_files[0]}" if source.table_files else ""
        removal = "" if schema else f", or delete them{rows}"
        raise DataError(f"{error} Replace these files{removal}.") from None
    annotations = source.annotations.add_notes(*notes)
    if source.table_files and annotations.ids:
        has_bare_ids = joins.remove_image_suffix(annotations.ids[0]) == annotations.ids[0]
        image_format = image_format.model_copy(update={"bare_ids": has_bare_ids})
    return ImageSet(source.name, images, np.arange(1, len(images) + 1), image_format, annotations)


def read_image_files(
    files: Sequence[DataFile],
    name: str,
    config: DataConfig,
    schema: Schema | None,
    on_progress: ProgressCallback,
    is_single_input: bool = False,
) -> tuple[np.ndarray, ImageFormat, list[str]]:
    """Return the images, their format, and notes about the conversions."""
    from pipeline.data.discovery.image_format import infer_image_format
    from pipeline.data.drawings import DrawingStyle
    from pipeline.data.readers.images import read_images

    drawing_style, is_other_format = None, False
    if schema is None:
        image_format = infer_image_format(files, name, config)
    else:
        is_other_format = schema.kind != "pictures" and not schema.has_encoded_images
        # A scale such as -1 to 1 describes arrays, but not the values of 16-bit image files.
        has_file_scale = not is_other_format or (schema.scale and schema.scale[1] > 255)
        image_format = ImageFormat(
            kind="pictures",
            shape=schema.shape,
            scale=schema.scale if has_file_scale else None,
            alpha_background=schema.alpha_background,
        )
        # A test split of image files is converted exactly as its training split was.
        if (is_other_format or is_single_input) and not config.as_is:
            drawing_style = DrawingStyle.from_schema(schema)
    images, change_counts = read_images(
        files, name, image_format, on_progress, drawing_style, config.as_is
    )
    if schema and is_other_format and schema.max_pixel_value < 128:
        images = np.rint(images * (schema.max_pixel_value / 255)).astype("uint8")
    notes = [
        f"{name}: {change} ({format_count(n, 'image')})." for change, n in change_counts.items()
    ]
    return images, image_format, notes
