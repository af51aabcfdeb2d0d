"""Training an ensemble: each job's result comes from the cache, or else from a pool."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from importlib.util import find_spec

import numpy as np

from pipeline.cache import ResultCache
from pipeline.config.params import Params, Plan
from pipeline.config.schema import ValidationConfig
from pipeline.data.dataset import Dataset
from pipeline.ensemble import warm_start
from pipeline.ensemble.aggregation import fit_temperature
from pipeline.ensemble.ensemble import Ensemble, Member, compute_oof_average
from pipeline.ensemble.jobs import create_member_jobs
from pipeline.ensemble.predictor import Predictor
from pipeline.ensemble.pseudo_labels import add_pseudo_labels
from pipeline.ensemble.training_progress import TrainingProgress, log_training_start
from pipeline.errors import ConfigError
from pipeline.formatting import format_count
from pipeline.network.runtime import Runtime
from pipeline.parallel.local_pool import LocalPool
from pipeline.parallel.pool import TrainingPool
from pipeline.progress import ProgressCallback, ignore_progress
from pipeline.training.job import TrainingJob, TrainingResult, TrainingRun, WarmStartCheckpoint

CACHE_NAMESPACE = "members"

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class EnsembleTrainer:
    """Trains members on one dataset. Create it with `open_trainer`."""

    dataset: Dataset
    pool: TrainingPool
    predictor: Predictor  # always local, even if `pool` is a cluster
    cache: ResultCache
    on_progress: ProgressCallback

    def train_ensemble(self, params: Params, plan: Plan) -> Ensemble:
        """Train and calibrate the ensemble that `params` describe, with `plan` for `auto`."""
        params, dataset = params.apply_plan(plan), self.dataset
        config = params.ensemble
        if config.pseudo_labels and not len(dataset.unlabeled_images):
            raise ConfigError(
                f"ensemble.pseudo_labels is {config.pseudo_labels}, but the dataset has no "
                "unlabeled images that differ from the training images. Prepare the data with "
                "test images, or pass them to `fit` as `unlabelled`.",
                "ensemble.pseudo_labels",
            )
        cycle_length = params.config_cycle_length
        jobs = create_member_jobs(dataset, params, config.size, "member", cycle_length)
        gpu_warning = self.pool.get_unused_gpu_warning(params.backend)
        jobs = self.add_warm_starts(jobs, params.validation, config.seed, gpu_warning)
        members = self.train_members(jobs, warning=None if jobs[0].warm_start else gpu_warning)
        if config.pseudo_labels:
            jobs = add_pseudo_labels(jobs, members, dataset, config.pseudo_labels, self.predictor)
            members = self.train_members(jobs)

        oof_indices, oof_average = compute_oof_average(members)
        return Ensemble(
            members=members,
            schema=dataset.schema,
            training_image_hashes=np.unique(dataset.image_hashes),
            params=params,
            plan=plan,
            temperature=fit_temperature(oof_average, dataset.labels[oof_indices]),
        )

    def add_warm_starts(
        self,
        jobs: list[TrainingJob],
        validation: ValidationConfig,
        base_seed: int | None,
        warning: str | None = None,
    ) -> list[TrainingJob]:
        """Pretrain the models that `train.pilot_epochs` asks for, and attach them to `jobs`.

        With a `base_seed`, jobs of one config share two models. With None, each has its own.
        `warning` is logged unless all models are cached.
        """
        job_keys = [warm_start.get_warm_start_key(job, base_seed) for job in jobs]
        keys = list(dict.fromkeys(key for key in job_keys if key))
        if not keys:
            return jobs
        pretraining_jobs = warm_start.create_pretraining_jobs(keys, self.dataset, validation)
        results = self._run_jobs(pretraining_jobs, "warm-start model", warning, dependent_jobs=jobs)
        checkpoints = {}
        for key, job, result in zip(keys, pretraining_jobs, results, strict=True):
            fingerprint = self._compute_fingerprint(job, result.run.runtime)
            checkpoints[key] = WarmStartCheckpoint(
                fingerprint, result.model_bytes, result.label_probabilities
            )
        return [
            replace(job, warm_start=checkpoints[key]) if key else job
            for job, key in zip(jobs, job_keys, strict=True)
        ]

    def train_members(
        self, jobs: Sequence[TrainingJob], noun: str = "member", warning: str | None = None
    ) -> list[Member]:
        """Return a member for each job.

        Args:
            jobs: The jobs to train, or to load from the cache.
            noun: What log messages call a member.
            warning: Logged before training, unless all members are cached.
        """
        return [
            Member(
                config=job.config,
                seed=job.seed,
                fold=job.fold,
                fingerprint=self._compute_fingerprint(job, result.run.runtime),
                run=result.run,
                model_bytes=result.model_bytes,
                validation_indices=job.validation_indices,
                validation_probabilities=result.validation_probabilities,
                pseudo_label_count=job.pseudo_label_count,
            )
            for job, result in zip(jobs, self._run_jobs(jobs, noun, warning), strict=True)
        ]

    def _run_jobs(
        self,
        jobs: Sequence[TrainingJob],
        noun: str,
        warning: str | None,
        dependent_jobs: Sequence[TrainingJob] = (),
    ) -> list[TrainingResult]:
        """Return each job's result. A new result is cached as soon as it arrives."""
        self.pool.reserve_workers(jobs)
        settings = [(job.config.train.backend, job.config.train.precision) for job in jobs]
        runtimes = {key: self.pool.get_runtimes(*key) for key in dict.fromkeys(settings)}
        results: dict[int, TrainingResult] = {}
        for index, (job, setting) in enumerate(zip(jobs, settings, strict=True)):
            if cached_result := self._load_result(job, runtimes[setting]):
                results[index] = cached_result

        pending_indices = [index for index in range(len(jobs)) if index not in results]
        pending_jobs = [jobs[index] for index in pending_indices]
        if not pending_jobs:
            logger.info("Nothing to train: %s already trained.", format_count(len(jobs), noun))
            return list(results.values())

        if warning:
            logger.warning(warning)
        all_runtimes: set[Runtime] = set().union(*runtimes.values())
        log_training_start(
            pending_jobs, noun, len(results), self.pool.worker_count, all_runtimes, dependent_jobs
        )
        progress = TrainingProgress(pending_jobs, noun, self.on_progress)
        for index, result in self.pool.train(pending_jobs, progress.update_job):
            self._save_result(pending_jobs[index], result)
            results[pending_indices[index]] = result
            progress.finish_job(index, result)
        return [results[index] for index in range(len(jobs))]

    def _compute_fingerprint(self, job: TrainingJob, runtime: Runtime) -> str:
        return job.compute_fingerprint(self.dataset.schema.digest, runtime)

    def _save_result(self, job: TrainingJob, result: TrainingResult) -> None:
        self.cache.save_arrays(
            CACHE_NAMESPACE,
            self._compute_fingerprint(job, result.run.runtime),
            np.frombuffer(result.model_bytes, "uint8"),
            result.validation_probabilities,
            np.array(result.run.model_dump_json()),
            result.label_probabilities,
        )

    def _load_result(self, job: TrainingJob, runtimes: set[Runtime]) -> TrainingResult | None:
        """Return the job's cached result from any of `runtimes`."""
        for fingerprint in sorted(self._compute_fingerprint(job, runtime) for runtime in runtimes):
            if arrays := self.cache.load_arrays(CACHE_NAMESPACE, fingerprint):
                model_bytes, validation_probabilities, run_json, label_probabilities = arrays
                run = TrainingRun.model_validate_json(run_json.item())
                return TrainingResult(
                    model_bytes.tobytes(), validation_probabilities, run, label_probabilities
                )
        return None


@contextmanager
def open_trainer(
    dataset: Dataset,
    backend: str,
    cache: ResultCache,
    on_progress: ProgressCallback = ignore_progress,
    worker_count: int | None = None,
    scheduler_address: str | None = None,
) -> Iterator[EnsembleTrainer]:
    """Yield a trainer, and stop its running jobs when the block ends.

    Args:
        dataset: The training set.
        backend: The Keras backend of the first local worker, which starts immediately.
        cache: Holds finished members and predictions.
        on_progress: Receives the training progress.
        worker_count: The size of the local pool; see LocalPool.
        scheduler_address: A Dask scheduler to train on instead, such as `tcp://HOST:8786`.
    """
    with ExitStack() as stack:
        local_pool = stack.enter_context(closing(LocalPool(worker_count, dataset)))
        pool: TrainingPool = local_pool
        if not scheduler_address:
            local_pool.start_worker(backend)
        elif find_spec("distributed") is None:
            raise ConfigError(
                f"The scheduler is {scheduler_address}, but Dask is not installed. "
                'Run `pip install ".[cluster]"`.',
                "PIPELINE_SCHEDULER",
            )
        else:
            from pipeline.parallel.dask_pool import DaskPool

            pool = stack.enter_context(closing(DaskPool(scheduler_address, dataset)))
        yield EnsembleTrainer(dataset, pool, Predictor(local_pool, cache), cache, on_progress)
