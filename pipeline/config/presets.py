"""The named sets of params in presets.yaml."""

import functools
from pathlib import Path
from typing import Any

from pipeline.config import yaml_io
from pipeline.config.params import Params
from pipeline.errors import ConfigError

PRESETS_PATH = Path(__file__).with_suffix(".yaml")
# These describe the user's data and competition, so applying a preset keeps them.
USER_PARAM_PREFIXES = (
    "data.",
    "validation.seed",
    "validation.metric",
    "ensemble.seed",
    "ensemble.pseudo_labels",
)


def list_presets() -> dict[str, str]:
    """Return each preset's description by name."""
    return {name: entry["about"] for name, entry in _read_presets().items()}


def load_preset(name: str) -> Params:
    """Return the params of a preset.

    Raises:
        ConfigError: If there is no such preset.
    """
    entries = _read_presets()
    if name not in entries:
        raise ConfigError(f"Unknown preset {name!r}. Choose from {', '.join(entries)}.", "preset")
    overrides = {section: values for section, values in entries[name].items() if section != "about"}
    return Params().apply_overrides(overrides, PRESETS_PATH.name)


def get_preset_overrides(name: str) -> dict[str, Any]:
    """Return the values that applying a preset writes, by dotted name."""
    values = load_preset(name).values
    return {key: value for key, value in values.items() if not key.startswith(USER_PARAM_PREFIXES)}


@functools.cache
def _read_presets() -> dict[str, dict[str, Any]]:
    return yaml_io.read_yaml(PRESETS_PATH)
