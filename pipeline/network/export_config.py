"""The description of an exported ensemble. Unlike `export`, this module does not import Keras."""

from dataclasses import dataclass

from pipeline.config.schema import AugmentConfig
from pipeline.network.model_spec import ModelSpec


@dataclass(frozen=True)
class ExportConfig:
    """The preprocessing and postprocessing around the members of an exported ensemble."""

    model_specs: list[ModelSpec]  # by member
    augment_configs: list[AugmentConfig]  # by member
    input_axes: str  # the axis order of an image in the training file, such as "chw"
    input_range: tuple[float, float] | None  # None accepts both 0 to 255 and 0 to 1
    temperature: float
    class_order: list[int]  # Output i is the ensemble's class `class_order[i]`.
