"""The entry points of planning: from params with `auto` to a plan."""

from pipeline.config.params import Params, Plan
from pipeline.ensemble.trainer import EnsembleTrainer
from pipeline.planning.dataset_stats import compute_dataset_stats
from pipeline.planning.probe import run_probe
from pipeline.planning.rules import resolve_auto_params


def create_plan(params: Params, trainer: EnsembleTrainer) -> Plan:
    """Return a value and a reason for each `auto` param. Without any, no probe is trained."""
    if not params.unresolved_names:
        return {}
    stats = compute_dataset_stats(trainer.dataset, params.validation)
    return resolve_auto_params(params, stats, run_probe(params, stats, trainer))


def resolve_variants(variants: dict[str, Params], trainer: EnsembleTrainer) -> dict[str, Params]:
    """Apply a plan to each of a study's variants, which share `validation` and one probe."""
    unresolved = {name: params for name, params in variants.items() if params.unresolved_names}
    if not unresolved:
        return variants
    first_params = next(iter(unresolved.values()))
    stats = compute_dataset_stats(trainer.dataset, first_params.validation)
    probe = run_probe(first_params, stats, trainer)
    return variants | {
        name: params.apply_plan(resolve_auto_params(params, stats, probe))
        for name, params in unresolved.items()
    }
