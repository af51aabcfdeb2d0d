"""A study file: named variants of some base params."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, field_validator

from pipeline.config import presets, yaml_io
from pipeline.config.params import MEMBER_PREFIXES, Params, flatten_sections, validate_config
from pipeline.config.schema import PositiveInt, StrictConfig
from pipeline.errors import ConfigError
from pipeline.network.architecture import parse_architecture

CostType = Literal["multiply-adds", "seconds"]


class StudyConfig(StrictConfig):
    """The content of studies/NAME.yaml. The field names are its keys."""

    about: str = ""
    preset: str | None = None  # None starts from params.yaml.
    base: dict[str, Any] = Field(default_factory=dict)
    variants: Annotated[dict[str, dict[str, Any]], Field(min_length=2)]
    repeats: PositiveInt | None = None  # None is the minimum that can reach significance.
    margin: Annotated[float, Field(ge=0)] = 0.05  # in percentage points
    cost: CostType = "multiply-adds"

    @field_validator("variants", mode="before")
    @classmethod
    def _normalize_variants(cls, variants: Any) -> Any:
        """Accept numbers as names, and null as a variant without overrides."""
        if not isinstance(variants, dict):
            return variants
        return {str(name): overrides or {} for name, overrides in variants.items()}


def read_study_config(path: Path) -> StudyConfig:
    """Read and validate a study file."""
    return validate_config(StudyConfig, yaml_io.read_yaml(path), path)


def create_variants(
    study: StudyConfig, path: Path, user_params: Params, epochs: int | None
) -> dict[str, Params]:
    """Return each variant's complete params by name.

    Args:
        study: The content of `path`.
        path: The study file, for error messages.
        user_params: Supplies the data and the seeds, and every param that the study does not set.
        epochs: The value of `--epochs`, which overrides `train.epochs`.

    Raises:
        ConfigError: If the study sets a param that it cannot set, or an invalid value.
    """
    _check_overrides(study, path, epochs)
    base = user_params
    if study.preset:
        base = base.apply_overrides(presets.get_preset_overrides(study.preset), path)
    base = base.apply_overrides(study.base, path)
    if epochs:
        base = base.apply_overrides({"train.epochs": epochs}, "--epochs")
    if not base.validation.folds:
        raise ConfigError(
            f"{path}: validation.folds is 0, but a study needs validation rows. "
            "Set it to 2 or more.",
            "validation.folds",
        )
    variants = {}
    for name, overrides in study.variants.items():
        variants[name] = base.apply_overrides(overrides, f"{path}, variant {name}")
        for model_config in variants[name].list_model_configs():
            parse_architecture(model_config)
    return variants


def _check_overrides(study: StudyConfig, path: Path, epochs: int | None) -> None:
    for overrides in study.variants.values():
        for name in flatten_sections(overrides):
            if not name.startswith(MEMBER_PREFIXES):  # Other sections would unpair the runs.
                reason = "a variant can set only model, augment and train params"
                raise ConfigError(f"{path}: {reason}, not {name}.", name)
            if epochs and name == "train.epochs":
                reason = f"so it cannot be run with --epochs {epochs}"
                raise ConfigError(f"{path} varies train.epochs, {reason}.", "--epochs")
    for name, value in flatten_sections(study.base).items():
        if name.startswith("data."):
            raise ConfigError(
                f"{path}: base sets {name}, but a study uses the prepared data.", name
            )
        if name == "ensemble.pseudo_labels" and value:
            reason = "a study trains without pseudo-labels. Remove that key"
            raise ConfigError(f"{path}: base sets {name} to {value}, but {reason}.", name)
