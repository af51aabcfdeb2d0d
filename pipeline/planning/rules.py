"""The rules that resolve `auto`. docs/plan.md gives the evidence for each.

They read only the params, the training set's statistics and the probe: no test row, clock or
hardware property. A value that the user set is kept, and later rules build on it.
"""

import math
from dataclasses import dataclass
from typing import Any

from pipeline.config.params import AUTO, Params, Plan, PlannedValue, ensure_list
from pipeline.config.schema import ModelConfig
from pipeline.formatting import format_shape
from pipeline.network.model_spec import ModelSpec
from pipeline.planning import sizing
from pipeline.planning.dataset_stats import BLACK_BORDER_THRESHOLD, DIGIT_SIZE_RANGE, DatasetStats
from pipeline.planning.probe import (
    DESKEW_TARGET_STD,
    DESKEWING,
    HORIZONTAL_FLIP,
    INVERSION,
    VERTICAL_FLIP,
    ProbeResult,
)
from pipeline.training.cost_model import estimate_epoch_seconds

LARGE_DATASET_ROW_COUNT = 20_000  # Smaller datasets use only a fraction of train.budget.
MIN_BUDGET_FRACTION = 0.15
EASY_BUDGET_DIVISOR = 3
MIN_STEPS_PER_MINUTE = 800  # that an architecture must leave before a wider one is chosen
MIN_ARCHITECTURE_EPOCHS = 3
MAX_BATCH_ACTIVATION_COUNT = 2**28  # about 1 GB
MAX_EPOCHS = 10_000
OVERFIT_MIN_EPOCHS = 10  # With this many epochs, a network begins to overfit.
UNDERFIT_MAX_EPOCHS = 5  # With at most this many, a network underfits data that is not easy.
WARM_START_MAX_ERROR_RATE = 0.015  # of the probe, for a warm start on a small dataset
WARM_START_MIN_STEPS = 100  # that a member needs for the rows that its warm start has not seen
WARM_START_EPOCH_MULTIPLIER = 7  # Fifteen members then cost about as much as without a warm start.
WARM_START_MAX_EPOCHS = 2 * OVERFIT_MIN_EPOCHS
MIN_SHIFT_PIXELS = 0.64  # Nearest-neighbor interpolation needs over half a pixel to move an image.
BALANCE_BY_METRIC = {"balanced_accuracy": 1.0, "macro_f1": 0.5}  # F1 also counts false positives.


@dataclass(frozen=True)
class _Schedule:
    """The resolved training length, on which the later rules depend."""

    epochs: float
    warm_start_epochs: float


def resolve_auto_params(params: Params, stats: DatasetStats, probe: ProbeResult) -> Plan:
    """Return a value and a reason for each `auto` param."""
    planner = _Planner(params, stats, probe)
    specs = planner.resolve_architectures()
    batch_size = planner.resolve_batch_size(specs)
    schedule = planner.resolve_schedule(specs, batch_size)
    planner.resolve_sampling_and_freezing(schedule)
    planner.resolve_preprocessing(schedule)
    planner.resolve_augmentation(schedule)
    return {name: planner.plan[name] for name in params.unresolved_names}


class _Planner:
    """Holds the rules' common inputs, and collects the plan."""

    def __init__(self, params: Params, stats: DatasetStats, probe: ProbeResult) -> None:
        self.params, self.stats, self.probe = params, stats, probe
        self.plan: Plan = {}
        self.row_count = stats.train_row_count
        size_fraction = math.sqrt(self.row_count / LARGE_DATASET_ROW_COUNT)
        self.budget_fraction = min(1, max(MIN_BUDGET_FRACTION, size_fraction))
        if probe.is_easy:
            self.budget_fraction /= EASY_BUDGET_DIVISOR
        self.target_seconds = self.budget_fraction * params.compute_budget
        # Clauses that several reasons share.
        self.difficulty = probe.describe_difficulty()
        self.border = (
            f"{stats.black_border_fraction:.1%} of the border pixels are black "
            f"(threshold {BLACK_BORDER_THRESHOLD:.0%})"
        )
        self.image_shape = (
            f"the images are {format_shape(stats.input_shape)} (digit size: 1 channel, "
            f"{DIGIT_SIZE_RANGE[0]} to {DIGIT_SIZE_RANGE[-1]} pixels per side)"
        )

    def resolve_architectures(self) -> list[ModelSpec]:
        architecture, reason = self._choose_architecture()
        architecture = sizing.replace_output_size(architecture, self.stats.class_count)
        architectures = self._resolve_param("model.architecture", architecture, reason)
        return [self._create_spec(architecture) for architecture in ensure_list(architectures)]

    def resolve_batch_size(self, specs: list[ModelSpec]) -> int:
        batch_size = sizing.choose_batch_size(self.row_count)
        reason = (
            f"{self.row_count:,} rows / {sizing.MIN_STEPS_PER_EPOCH} steps per epoch = "
            f"{self.row_count // sizing.MIN_STEPS_PER_EPOCH:,}, limited to the range "
            f"{sizing.MIN_BATCH_SIZE} to {sizing.MAX_BATCH_SIZE}"
        )
        activation_count = max(spec.activation_count for spec in specs)
        max_batch_size = MAX_BATCH_ACTIVATION_COUNT // activation_count
        if max_batch_size < batch_size:
            batch_size = max(2, max_batch_size)
            reason = (
                f"an image has {activation_count:,} activations, and a batch of 2 or more images "
                f"is limited to {MAX_BATCH_ACTIVATION_COUNT:,}"
            )
        return self._resolve_param("train.batch_size", batch_size, reason)

    def resolve_schedule(self, specs: list[ModelSpec], batch_size: int) -> _Schedule:
        budget, is_easy = self.params.compute_budget, self.probe.is_easy
        epoch_seconds = max(self._estimate_epoch_seconds(spec, batch_size) for spec in specs)
        # Hard-example sampling starts with the second epoch.
        min_epochs = 2 if is_easy and 2 * epoch_seconds <= budget else 1
        max_epochs = min(int(max(1, budget // epoch_seconds)), MAX_EPOCHS)
        cold_epochs = min(max(min_epochs, round(self.target_seconds / epoch_seconds)), max_epochs)
        min_warm_epochs = WARM_START_MIN_STEPS * batch_size / self.row_count
        warm_fraction = 0.35 if is_easy else 0.5  # of a member's epochs without a warm start
        warm_epochs = round(max(cold_epochs * warm_fraction, min_warm_epochs), 2)

        warm_start_epochs = self._resolve_param(
            "train.pilot_epochs", *self._choose_warm_start_epochs(cold_epochs, warm_epochs)
        )
        epochs: float = cold_epochs
        reason = (
            f"{self.row_count:,} {'easy rows' if is_easy else 'rows'} get "
            f"{self.budget_fraction:.0%} of train.budget={budget:g}; {self.target_seconds:.4g} s "
            f"at {epoch_seconds:.4g} s per epoch, rounded and limited to the range {min_epochs} to "
            f"{max_epochs}, gives {cold_epochs}"
        )
        if warm_start_epochs:
            epochs = min(cold_epochs, warm_epochs)
            reason += (
                f"; a warm start reduces that to {warm_fraction:.0%}, but not below "
                f"{WARM_START_MIN_STEPS} steps, which gives {epochs:g}"
            )
        return _Schedule(self._resolve_param("train.epochs", epochs, reason), warm_start_epochs)

    def resolve_sampling_and_freezing(self, schedule: _Schedule) -> None:
        is_easy, metric_name = self.probe.is_easy, self.stats.metric_name
        is_short_and_easy = is_easy and schedule.epochs < OVERFIT_MIN_EPOCHS
        reason = (
            f"used only on easy data with under {OVERFIT_MIN_EPOCHS} epochs; "
            f"train.epochs={schedule.epochs:g}, and {self.difficulty}"
        )
        self._resolve_param("train.focus", 0.7 if is_short_and_easy else 0.0, reason)

        frozen_layer_count = 2 if is_short_and_easy else 0
        if schedule.warm_start_epochs:
            frozen_layer_count = 3 if is_easy else 2
            reason = f"after a warm start, 3 on easy data and otherwise 2; {self.difficulty}"
        self._resolve_param("train.freeze_layers", frozen_layer_count, reason)

        reason = f"0.02 on easy data, otherwise 0.1; {self.difficulty}"
        self._resolve_param("train.label_smoothing", 0.02 if is_easy else 0.1, reason)

        cases = ", ".join(f"{value:g} for {name}" for name, value in BALANCE_BY_METRIC.items())
        reason = f"{cases}, otherwise 0; the metric is {metric_name}"
        self._resolve_param("train.balance", BALANCE_BY_METRIC.get(metric_name, 0.0), reason)

    def resolve_preprocessing(self, schedule: _Schedule) -> None:
        has_black_border = self.stats.has_black_border
        reason = f"used only without a black border, where the lighting may vary; {self.border}"
        self._resolve_param("model.standardise", not has_black_border, reason)

        target_stds: float | list[float] = 0.0
        if not (self.probe.is_easy and self.stats.is_deskew_candidate):
            reason = (
                "used only on easy data of digit size with a black border; "
                f"{self.difficulty}, {self.image_shape}, and {self.border}"
            )
        elif schedule.warm_start_epochs:
            reason = (
                f"used only without a warm start; train.pilot_epochs={schedule.warm_start_epochs:g}"
            )
        else:
            evidence = self.probe.describe_invariance(DESKEWING)
            reason = f"used for every second member if the probe tolerates it; {evidence}"
            if self.probe.is_invariant_to(DESKEWING):
                # Deskewed and unmodified inputs give less correlated errors.
                target_stds = [DESKEW_TARGET_STD, 0.0]
        self._resolve_param("model.straighten", target_stds, reason)

    def resolve_augmentation(self, schedule: _Schedule) -> None:
        probe, stats = self.probe, self.stats
        flip_modes = {
            (False, False): "none",
            (True, False): "horizontal",
            (False, True): "vertical",
            (True, True): "both",
        }
        flip = self._resolve_param(
            "augment.flip",
            flip_modes[
                probe.is_invariant_to(HORIZONTAL_FLIP), probe.is_invariant_to(VERTICAL_FLIP)
            ],
            probe.describe_invariance(HORIZONTAL_FLIP, VERTICAL_FLIP),
        )
        self._resolve_param(
            "augment.invert", probe.is_invariant_to(INVERSION), probe.describe_invariance(INVERSION)
        )

        uses_warps = flip == "none" and (probe.is_easy or schedule.epochs >= OVERFIT_MIN_EPOCHS)
        reason = (
            f"used only without flips, on easy data or from {OVERFIT_MIN_EPOCHS} epochs; "
            f"augment.flip={flip}, train.epochs={schedule.epochs:g}, and {self.difficulty}"
        )
        self._resolve_param("augment.rotation", 10.0 if uses_warps else 0.0, reason)
        self._resolve_param("augment.zoom", 0.15 if uses_warps else 0.0, reason)

        longest_epochs = max(schedule.epochs, schedule.warm_start_epochs)
        shift = 0.04 if stats.has_black_border or longest_epochs < OVERFIT_MIN_EPOCHS else 0.08
        reason = (
            f"0.08 from {OVERFIT_MIN_EPOCHS} epochs without a black border, otherwise 0.04; "
            f"train.epochs={schedule.epochs:g}, train.pilot_epochs={schedule.warm_start_epochs:g}, "
            f"and {self.border}"
        )
        short_side = min(stats.input_shape[:2])
        if shift < MIN_SHIFT_PIXELS / short_side:
            shift = min(MIN_SHIFT_PIXELS / short_side, 0.1)
            reason = (
                f"the minimum that moves an image: {MIN_SHIFT_PIXELS} pixels / {short_side} "
                "pixels per side, limited to 0.1"
            )
        self._resolve_param("augment.shift", round(shift, 2), reason)
        fill_mode = "constant" if stats.has_black_border else "nearest"
        reason = f"constant with a black border, otherwise nearest; {self.border}"
        self._resolve_param("augment.fill", fill_mode, reason)

    def _resolve_param(self, name: str, value: Any, reason: str) -> Any:
        """Return the user's value of a param or, if that is `auto`, add `value` to the plan."""
        if self.params.values[name] != AUTO:
            return self.params.values[name]
        self.plan[name] = PlannedValue(value=value, reason=reason)
        return value

    def _choose_architecture(self) -> tuple[str, str]:
        height, width, _ = self.stats.input_shape
        if self.probe.is_easy and self.stats.is_digit_sized:
            reason = (
                "the digit network, for easy data of digit size; "
                f"{self.difficulty}, and {self.image_shape}"
            )
            return sizing.adapt_digit_architecture(height, width), reason

        batch_size = self.params.values["train.batch_size"]
        if batch_size == AUTO:
            batch_size = sizing.choose_batch_size(self.row_count)
        # A larger budget increases both the width and the step count, but mostly the steps.
        min_step_count = MIN_STEPS_PER_MINUTE * max(1, self.target_seconds / 60) ** 0.7
        min_epochs = max(MIN_ARCHITECTURE_EPOCHS, min_step_count * batch_size / self.row_count)
        use_dropout = self.row_count < LARGE_DATASET_ROW_COUNT and not self.probe.is_easy
        candidates = [
            sizing.generate_architecture(height, width, filter_count, use_dropout)
            for filter_count in sizing.BASE_FILTER_COUNTS
        ]
        epoch_seconds = [
            self._estimate_epoch_seconds(self._create_spec(candidate), batch_size)
            for candidate in candidates
        ]
        affordable_indices = [
            index
            for index, seconds in enumerate(epoch_seconds)
            if min_epochs * seconds <= self.target_seconds
        ]
        index = max(affordable_indices, default=0)
        architecture = candidates[index]
        # The reason states seconds and not `min_epochs`, which train.epochs need not equal.
        rule = (
            "the widest network within"
            if affordable_indices
            else "the narrowest network; all exceed"
        )
        reason = (
            f"{rule} the threshold of {self.target_seconds / min_epochs:.3g} s per epoch, for "
            f"train.budget={self.params.compute_budget:g} and {self.row_count:,} rows; "
            f"it costs {epoch_seconds[index]:.3g} s"
        )
        if affordable_indices and index + 1 < len(candidates):
            reason += f", and the next wider one {epoch_seconds[index + 1]:.3g} s"
        if use_dropout:
            reason += (
                f"; dropout is added under {LARGE_DATASET_ROW_COUNT:,} rows, as {self.difficulty}"
            )
        return architecture, reason

    def _choose_warm_start_epochs(self, cold_epochs: int, warm_epochs: float) -> tuple[int, str]:
        """Choose `train.pilot_epochs`, given a member's epochs without and with a warm start.

        On easy data a warm start saves time. On other data it spends the time that members save.
        """
        probe, is_large = self.probe, self.row_count >= LARGE_DATASET_ROW_COUNT
        if self.params.values["train.epochs"] != AUTO:
            epochs = self.params.values["train.epochs"]
            return 0, f"used only if train.epochs is auto; train.epochs={epochs:g}"
        if self.params.config_cycle_length > 1:
            return 0, (
                "used only if all members share 1 configuration; "
                f"they cycle through {self.params.config_cycle_length}"
            )
        if not is_large and not (probe.is_easy and probe.error_rate <= WARM_START_MAX_ERROR_RATE):
            return 0, (
                f"under {LARGE_DATASET_ROW_COUNT:,} rows, used only on easy data with a probe "
                f"error rate of at most {WARM_START_MAX_ERROR_RATE:.1%}; there are "
                f"{self.row_count:,} rows, the error rate is {probe.error_rate:.2%}, and "
                f"{self.difficulty}"
            )
        if warm_epochs > cold_epochs / 2:
            return 0, (
                "used only if it halves a member's epochs; a member would need "
                f"{warm_epochs:g} with it, and {cold_epochs} without it"
            )
        if probe.is_easy and is_large:
            return 0, (
                f"not used on easy data from {LARGE_DATASET_ROW_COUNT:,} rows, where it costs "
                f"accuracy; there are {self.row_count:,} rows, and {self.difficulty}"
            )
        max_epochs = OVERFIT_MIN_EPOCHS - 1 if probe.is_easy else UNDERFIT_MAX_EPOCHS
        reason = (
            f"used if a member would get at most {max_epochs} epochs without it; "
            f"it would get {cold_epochs}, and {self.difficulty}"
        )
        if cold_epochs > max_epochs:
            return 0, reason
        if probe.is_easy:
            return cold_epochs, f"{reason}; the warm start gets those {cold_epochs}"
        epochs = min(WARM_START_EPOCH_MULTIPLIER * cold_epochs, WARM_START_MAX_EPOCHS)
        return epochs, (
            f"{reason}; the warm start gets {WARM_START_EPOCH_MULTIPLIER} times that, "
            f"limited to {WARM_START_MAX_EPOCHS}"
        )

    def _create_spec(self, architecture: str) -> ModelSpec:
        config = ModelConfig(architecture=architecture)
        return ModelSpec(config, self.stats.input_shape, self.stats.class_count)

    def _estimate_epoch_seconds(self, spec: ModelSpec, batch_size: int) -> float:
        return estimate_epoch_seconds(spec, self.row_count, min(batch_size, self.row_count))
