"""`pipeline models`."""

import re

from pipeline import console
from pipeline.config import presets
from pipeline.config.schema import ModelConfig
from pipeline.data.schema import Schema
from pipeline.formatting import format_shape
from pipeline.network.architecture import LayerSpec
from pipeline.network.model_spec import ModelSpec
from pipeline.workspace.paths import Workspace

MNIST_SHAPE, MNIST_CLASS_COUNT = (28, 28, 1), 10
PRESET_NAME_PATTERN = re.compile(r"[A-Za-z]{2}[\w-]*")  # An architecture rarely starts like this.


def print_presets() -> None:
    """Print each preset's architectures, with their sizes on MNIST."""
    rows = []
    for name, description in presets.list_presets().items():
        architecture_rows = []
        for config in presets.load_preset(name).list_model_configs():
            spec = ModelSpec(config, MNIST_SHAPE, MNIST_CLASS_COUNT)
            architecture_rows.append([*_format_costs(spec), config.architecture])
        first_row, *other_rows = architecture_rows or [["", "", "auto"]]
        rows.append([name, *first_row, description])
        rows += [["", *row, ""] for row in other_rows]
    console.print_table(["preset", "parameters", "multiply-adds", "architecture", "about"], rows)
    console.print_text(
        "\nCounts are for one 28x28 image and 10 classes. `pipeline use PRESET` applies a preset."
    )


def print_layers(workspace: Workspace, name_or_architecture: str) -> None:
    """Print the layers of a preset or an architecture, for the prepared data or else MNIST."""
    text = name_or_architecture
    if text in presets.list_presets() or PRESET_NAME_PATTERN.fullmatch(text):
        configs = presets.load_preset(text).list_model_configs()
    else:
        configs = [ModelConfig(architecture=text, batch_norm="none", dropout=0)]
    if not configs:
        console.print_text(
            f"The plan chooses this architecture; see {workspace.plan_file}. For MNIST it is:"
        )
    input_shape, class_count = MNIST_SHAPE, MNIST_CLASS_COUNT
    schema_path = workspace.prepared_directory / "schema.json"
    if schema_path.exists():
        schema = Schema.model_validate_json(schema_path.read_bytes())
        input_shape, class_count = schema.shape, len(schema.classes)
    for index, config in enumerate(configs or [ModelConfig()]):
        if index:
            console.print_text()
        _print_layer_table(ModelSpec(config, input_shape, class_count))


def _print_layer_table(spec: ModelSpec) -> None:
    rows = [["input", format_shape(spec.input_shape), "", ""]]
    for layer in spec.layers:
        rows.append(
            [_describe_layer(layer), format_shape(layer.output_shape), *_format_costs(layer)]
        )
    rows.append(["total", "", *_format_costs(spec)])
    config = spec.config
    console.print_text(config.architecture)
    console.print_text(
        f"with model.batch_norm: {config.batch_norm}, and model.dropout: {config.dropout:g}\n"
    )
    console.print_table(["layer", "output", "parameters", "multiply-adds"], rows)


def _describe_layer(layer: LayerSpec) -> str:
    window = f"{layer.window_size}x{layer.window_size}, stride {layer.stride}, {layer.padding}"
    descriptions = {
        "conv": f"convolution {window}",
        "max_pool": f"max pooling {window}",
        "avg_pool": f"average pooling {window}",
        "global_max_pool": "global max pooling",
        "global_avg_pool": "global average pooling",
        "norm": "batch norm",
        "dropout": f"dropout {layer.dropout_rate:.0%}",
        "output": "dense, softmax",
    }
    return descriptions.get(layer.layer_type, layer.layer_type)


def _format_costs(spec: ModelSpec | LayerSpec) -> list[str]:
    return [f"{spec.parameter_count:,}", f"{spec.multiply_add_count:,}"]
