"""Parsing the architecture notation, such as `784-[32C5-P2]-[64C5-P2]-128-10`, into layers."""

import re
from dataclasses import dataclass, replace

from pipeline.config.schema import ModelConfig
from pipeline.errors import ConfigError

ACTIVATIONS = ("relu", "tanh", "sigmoid", "gelu", "silu", "elu", "linear")
GLOBAL_POOLING_TYPES = {"gp": "global_max_pool", "ga": "global_avg_pool"}  # by token
FLAT_TYPES = ("dense", *GLOBAL_POOLING_TYPES.values())  # Their output is a vector.
BLOCK_START_TYPES = ("conv", "max_pool", "avg_pool", *FLAT_TYPES)
MNIST_PIXEL_COUNT = 784

NUMBER_PATTERN = r"[1-9]\d{0,8}"
TOKEN_PATTERN = re.compile(r"[\[\]]|[^\[\]\s-]+")
WINDOW_PATTERN = re.compile(  # a convolution such as 32c5s2 or 32c3p2, or pooling such as p2
    rf"(?:(?P<filters>{NUMBER_PATTERN})c|(?P<pooling>[pa]))(?P<size>{NUMBER_PATTERN})"
    rf"(?:s(?P<stride>{NUMBER_PATTERN}))?"
    rf"(?(filters)(?:p(?P<pool_size>{NUMBER_PATTERN}))?)"
    r"(?P<padding>same|valid)?"
)


@dataclass(frozen=True)
class LayerSpec:
    """One layer of a network. `ModelSpec.layers` fills in the last three attributes."""

    # One of BLOCK_START_TYPES or ACTIVATIONS, or flatten, output, norm or dropout. It is also the
    # prefix of the layer's name in a .keras file.
    layer_type: str
    offset: int  # of its token in the architecture string
    units: int = 0  # filters of a convolution, or units of a dense layer
    window_size: int = 1
    stride: int = 1
    padding: str = "valid"
    dropout_rate: float = 0.0
    use_bias: bool = True
    pool_size: int = 0  # of the max pooling between a convolution and its batch norm, as in 32C3P2
    output_shape: tuple[int, ...] = ()
    parameter_count: int = 0
    multiply_add_count: int = 0


def parse_architecture(
    config: ModelConfig, input_value_count: int = MNIST_PIXEL_COUNT
) -> list[LayerSpec]:
    """Parse `config.architecture`, inserting the implied activations, batch norm and dropout.

    Args:
        config: The architecture, and the settings that imply layers.
        input_value_count: The values per image. A leading number that equals it, or 784, denotes
            the input and not a dense layer.

    Raises:
        ConfigError: If the string is invalid. The message points at the token.
    """
    text = config.architecture
    *hidden_blocks, output_block = _split_blocks(text)
    output_layer = output_block[0]
    if output_layer.layer_type != "dense" or len(output_block) > 1:
        reason = "expected the output layer at the end, such as -10"
        raise create_architecture_error(text, output_block[-1].offset, reason)

    if hidden_blocks and [layer.layer_type for layer in hidden_blocks[0]] == ["dense"]:
        next_layer = hidden_blocks[1][0] if len(hidden_blocks) > 1 else output_layer
        is_input_size = hidden_blocks[0][0].units in (MNIST_PIXEL_COUNT, input_value_count)
        if is_input_size or next_layer.layer_type != "dense":
            del hidden_blocks[0]  # It denotes the input, whose actual size the data determines.

    is_flat = False
    for first_layer, *_ in hidden_blocks:
        if is_flat and first_layer.layer_type != "dense":
            reason = "convolution and pooling cannot follow a dense or global pooling layer"
            raise create_architecture_error(text, first_layer.offset, reason)
        is_flat = first_layer.layer_type in FLAT_TYPES

    hidden_layers = [layer for block in hidden_blocks for layer in _expand_block(block, config)]
    return [*hidden_layers, replace(output_layer, layer_type="output")]


def create_architecture_error(text: str, offset: int, reason: str) -> ConfigError:
    """Create an error that shows the architecture `text` with a caret under `offset`."""
    message = f"model.architecture: {reason}.\n  {text}\n  {' ' * offset}^"
    return ConfigError(message, "model.architecture")


def _split_blocks(text: str) -> list[list[LayerSpec]]:
    """Split the layers into blocks: one of BLOCK_START_TYPES and the layers that modify it."""
    blocks: list[list[LayerSpec]] = []
    bracket_offset = None  # of the open bracket
    for match in TOKEN_PATTERN.finditer(text):
        token, offset = match[0].lower(), match.start()
        if token in ("[", "]"):
            last_block_offset = blocks[-1][0].offset if blocks else -1
            if token == "[" and bracket_offset is None:
                bracket_offset = offset
            elif token == "]" and bracket_offset is not None and last_block_offset > bracket_offset:
                blocks[-1].append(LayerSpec("bracket", offset))
                bracket_offset = None
            else:
                reason = "brackets must be paired, enclose layers, and not be nested"
                raise create_architecture_error(text, offset, reason)
            continue
        layer = _parse_token(token, offset)
        if layer is None:
            examples = "32C3, 32C5S2, 32C5same, P2, A2, GP, 128, BN, D40 or tanh"
            reason = f"cannot parse {match[0]!r}; expected a layer such as {examples}"
            raise create_architecture_error(text, offset, reason)
        if layer.layer_type in BLOCK_START_TYPES:
            blocks.append([layer])
        elif blocks:
            blocks[-1].append(layer)
        else:
            raise create_architecture_error(text, offset, f"{match[0]!r} must follow a layer")
    if bracket_offset is not None:
        raise create_architecture_error(text, bracket_offset, "this bracket is never closed")
    if not blocks:
        raise create_architecture_error(text, 0, "there are no layers")
    return blocks


def _parse_token(token: str, offset: int) -> LayerSpec | None:
    if match := WINDOW_PATTERN.fullmatch(token):
        return _parse_window_layer(match, offset)
    if token in GLOBAL_POOLING_TYPES:
        return LayerSpec(GLOBAL_POOLING_TYPES[token], offset)
    if re.fullmatch(NUMBER_PATTERN, token):
        return LayerSpec("dense", offset, units=int(token))
    if re.fullmatch(r"d\d\d?", token):
        return LayerSpec("dropout", offset, dropout_rate=int(token[1:]) / 100)
    if token == "bn":
        return LayerSpec("norm", offset)
    return LayerSpec(token, offset) if token in ACTIVATIONS else None


def _parse_window_layer(match: re.Match[str], offset: int) -> LayerSpec:
    layer_type = {"p": "max_pool", "a": "avg_pool", None: "conv"}[match["pooling"]]
    window_size = int(match["size"])
    stride = int(match["stride"] or (1 if layer_type == "conv" else window_size))
    pool_size = int(match["pool_size"] or 0)
    is_downsampling_conv = layer_type == "conv" and (stride > 1 or pool_size > 0)
    return LayerSpec(
        layer_type,
        offset,
        units=int(match["filters"] or 0),
        window_size=window_size,
        stride=stride,
        padding=match["padding"] or ("same" if is_downsampling_conv else "valid"),
        pool_size=pool_size,
    )


def _expand_block(block: list[LayerSpec], config: ModelConfig) -> list[LayerSpec]:
    """Insert the layers that `config` implies and the block does not state."""
    main_layer, *modifiers = block
    offset = main_layer.offset
    stated_types = {layer.layer_type for layer in modifiers}
    if main_layer.layer_type in ("conv", "dense"):
        if stated_types.isdisjoint(ACTIVATIONS):
            modifiers.insert(0, LayerSpec("relu", offset))
        if config.batch_norm != "none" and "norm" not in stated_types:
            index = next(i for i, layer in enumerate(modifiers) if layer.layer_type in ACTIVATIONS)
            if config.batch_norm == "after_activation":
                index += 1
            modifiers.insert(index, LayerSpec("norm", offset))
        # Batch norm directly after the layer would cancel a bias.
        main_layer = replace(main_layer, use_bias=modifiers[0].layer_type != "norm")
    if pool_size := main_layer.pool_size:
        modifiers.insert(0, LayerSpec("max_pool", offset, window_size=pool_size, stride=pool_size))
    implies_dropout = "bracket" in stated_types or main_layer.layer_type == "dense"
    if implies_dropout and "dropout" not in stated_types:
        modifiers.append(LayerSpec("dropout", offset, dropout_rate=config.dropout))
    return [main_layer, *(layer for layer in modifiers if not _is_identity(layer))]


def _is_identity(layer: LayerSpec) -> bool:
    return layer.layer_type in ("bracket", "dropout") and not layer.dropout_rate
