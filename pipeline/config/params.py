"""A validated set of all params, in which some values may be `auto` or per-member lists."""

import difflib
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self, TypeVar

from pydantic import BaseModel, ValidationError

from pipeline.config.schema import (
    AugmentConfig,
    Backend,
    DataConfig,
    EnsembleConfig,
    ModelConfig,
    StrictConfig,
    TrainConfig,
    ValidationConfig,
)
from pipeline.errors import ConfigError

AUTO = "auto"
SECTION_CLASSES: dict[str, type[StrictConfig]] = {
    "data": DataConfig,
    "model": ModelConfig,
    "augment": AugmentConfig,
    "train": TrainConfig,
    "validation": ValidationConfig,
    "ensemble": EnsembleConfig,
}
DEFAULT_VALUES = {
    f"{section}.{key}": field_info.default
    for section, section_class in SECTION_CLASSES.items()
    for key, field_info in section_class.model_fields.items()
}
MEMBER_PREFIXES = ("model.", "augment.", "train.")  # the params that make up a MemberConfig
AUGMENT_PARAMS = tuple(name for name in DEFAULT_VALUES if name.startswith("augment."))
LIST_PARAMS = ("model.architecture", "model.straighten", *AUGMENT_PARAMS)  # These accept a list.
PLANNABLE_PARAMS = (  # These accept `auto`, which the plan resolves.
    "model.architecture",
    "model.straighten",
    "model.standardise",
    *(name for name in AUGMENT_PARAMS if name != "augment.interpolation"),
    "train.epochs",
    "train.pilot_epochs",
    "train.focus",
    "train.balance",
    "train.batch_size",
    "train.freeze_layers",
    "train.label_smoothing",
)

ConfigType = TypeVar("ConfigType", bound=StrictConfig)


class PlannedValue(BaseModel, frozen=True):
    """The value that an `auto` param was resolved to, and the reason."""

    value: Any
    reason: str


Plan = dict[str, PlannedValue]  # by dotted param name


@dataclass(frozen=True)
class Params:
    """All params by dotted name, such as `train.epochs`. `Params()` holds the schema's defaults."""

    values: Mapping[str, Any] = field(default_factory=DEFAULT_VALUES.copy)

    def apply_overrides(self, overrides: object, location: object) -> Self:
        """Return a copy with some values replaced.

        Args:
            overrides: A mapping, either nested by section or with dotted names.
            location: Where the overrides come from, for error messages.

        Raises:
            ConfigError: With one line for each unknown name or invalid value.
        """
        if not isinstance(overrides, Mapping):
            raise ConfigError(f"{location}: expected a mapping with `key: value` lines.")
        values, errors = dict(self.values), []
        for name, value in flatten_sections(overrides).items():
            try:
                values[name] = _validate_param(name, value, location)
            except ConfigError as error:
                errors.append(error)
        if errors:
            raise ConfigError("\n".join(map(str, errors)), errors[0].parameter)
        return type(self)(values)

    def apply_plan(self, plan: Plan) -> Self:
        """Return a copy with the plan's values."""
        return self.apply_overrides({name: item.value for name, item in plan.items()}, "the plan")

    @property
    def data(self) -> DataConfig:
        """The `data` section."""
        return DataConfig(**self.get_section("data"))

    @property
    def validation(self) -> ValidationConfig:
        """The `validation` section."""
        return ValidationConfig(**self.get_section("validation"))

    @property
    def ensemble(self) -> EnsembleConfig:
        """The `ensemble` section."""
        return EnsembleConfig(**self.get_section("ensemble"))

    @property
    def backend(self) -> Backend:
        """The value of `train.backend`."""
        return self.values["train.backend"]

    @property
    def compute_budget(self) -> float:
        """The value of `train.budget`."""
        return self.values["train.budget"]

    @property
    def unresolved_names(self) -> list[str]:
        """The params that the plan has to resolve."""
        return [name for name in PLANNABLE_PARAMS if self.values[name] == AUTO]

    @property
    def config_cycle_length(self) -> int:
        """The period of the members' architectures or, with one architecture, of their configs."""
        architecture_count, *lengths = (len(ensure_list(self.values[name])) for name in LIST_PARAMS)
        return architecture_count if architecture_count > 1 else math.lcm(*lengths)

    def list_model_configs(self) -> list[ModelConfig]:
        """Return a config for each explicit architecture. Other `auto` keys get their defaults."""
        section = self.get_section("model")
        shared = {key: ensure_list(value)[0] for key, value in section.items() if value != AUTO}
        return [
            ModelConfig(**shared | {"architecture": architecture})
            for architecture in ensure_list(section["architecture"])
            if architecture != AUTO
        ]

    def get_member_sections(self, index: int) -> tuple[ModelConfig, AugmentConfig, TrainConfig]:
        """Return the configs of member `index`, cycling through lists. `auto` must be resolved."""

        def select_items(section: str) -> dict[str, Any]:
            lists = {key: ensure_list(value) for key, value in self.get_section(section).items()}
            return {key: items[index % len(items)] for key, items in lists.items()}

        return (
            ModelConfig(**select_items("model")),
            AugmentConfig(**select_items("augment")),
            TrainConfig(**select_items("train")),
        )

    def get_section(self, section: str) -> dict[str, Any]:
        """Return one section's values by key, without the section prefix."""
        keys = SECTION_CLASSES[section].model_fields
        return {key: self.values[f"{section}.{key}"] for key in keys}

    def select_values(self, *prefixes: str) -> dict[str, Any]:
        """Return the values whose dotted names start with any of `prefixes`."""
        return {name: value for name, value in self.values.items() if name.startswith(prefixes)}


def flatten_sections(values: Mapping[str, Any]) -> dict[str, Any]:
    """Convert values that are nested by section to dotted names. Dotted names are kept."""
    flat_values: dict[str, Any] = {}
    for name, value in values.items():
        section = merge_augment_sections(value) if name == "augment" else value
        if isinstance(section, Mapping):
            flat_values |= {f"{name}.{key}": item for key, item in section.items()}
        else:
            flat_values[str(name)] = section
    return flat_values


def merge_augment_sections(sections: Any) -> Any:
    """Convert a list of `augment` sections to one section of lists. Other values are kept."""
    if not isinstance(sections, list) or not sections:
        return sections
    if not all(isinstance(section, dict) for section in sections):
        return sections
    keys = [*AugmentConfig.model_fields, *(key for section in sections for key in section)]
    return {
        key: [section.get(key, DEFAULT_VALUES.get(f"augment.{key}")) for section in sections]
        for key in keys
    }


def validate_config(
    config_class: type[ConfigType], values: object, location: object, prefix: str = ""
) -> ConfigType:
    """Build a `config_class` from `values`.

    Raises:
        ConfigError: With a line for each invalid key, which starts with `location` and names the
            key with `prefix`.
    """
    try:
        return config_class.model_validate(values)
    except ValidationError as error:
        messages: dict[str | None, str] = {}  # by key; None if `values` as a whole is invalid
        for details in error.errors():
            name = prefix + str(details["loc"][0]) if details["loc"] else None
            description = _describe_validation_error(name or "the file", details)
            messages.setdefault(name, f"{location}: {description}")
        raise ConfigError("\n".join(messages.values()), next(iter(messages))) from None


def ensure_list(value: Any) -> list[Any]:
    """Return `value` if it is a list, and otherwise a list that holds it."""
    return value if isinstance(value, list) else [value]


def _describe_validation_error(name: str, details: Mapping[str, Any]) -> str:
    match details["type"]:
        case "extra_forbidden":
            return f"unknown key {name}."
        case "missing":
            return f"{name} is missing."
        case "model_type":
            reason = "expected a mapping with `key: value` lines"
        case _:
            reason = details["msg"].removeprefix("Value error, ").replace("Input ", "it ", 1)
    return f"{name} is {details['input']!r}: {reason}."


def _validate_param(name: str, value: Any, location: object) -> Any:
    """Return the normalized value of one param."""
    if name in SECTION_CLASSES:
        reason = "expected a mapping with `key: value` lines"
        raise ConfigError(f"{location}: {name} is {value!r}: {reason}.", name)
    if name not in DEFAULT_VALUES:
        close_matches = difflib.get_close_matches(name, DEFAULT_VALUES, n=1)
        hint = f" Did you mean {close_matches[0]}?" if close_matches else ""
        raise ConfigError(f"{location}: unknown key {name}.{hint}", name)
    if name in PLANNABLE_PARAMS and value == AUTO:
        return value
    section, key = name.split(".")

    def validate_item(item: Any) -> Any:
        config = validate_config(SECTION_CLASSES[section], {key: item}, location, f"{section}.")
        return getattr(config, key)

    if name in LIST_PARAMS and isinstance(value, list) and value:
        if AUTO in value:
            reason = "a list cannot contain auto. Use auto alone, or only explicit values"
            raise ConfigError(f"{location}: {name} is {value!r}: {reason}.", name)
        return [validate_item(item) for item in value]
    return validate_item(value)
