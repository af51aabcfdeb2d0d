"""Running members on images, with a cache of their outputs and optional early exit."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from importlib.util import find_spec

import numpy as np

from pipeline.cache import ResultCache
from pipeline.ensemble.early_exit import find_undecided_rows, get_quorum_size
from pipeline.ensemble.ensemble import Member
from pipeline.errors import OutputError, WorkerError
from pipeline.files import compute_sha256
from pipeline.fingerprint import WORKER_MODULE, compute_code_digest, compute_fingerprint
from pipeline.network import runtime
from pipeline.parallel import resources
from pipeline.parallel.local_pool import LocalPool
from pipeline.parallel.protocol import LazyPayload, Task

MAX_CHUNK_BYTES = 2**25  # of pixels per task
FLOAT32 = "float32"
CACHE_NAMESPACE = "outputs"


class EnsemblePrediction:
    """The members' probabilities for some images, where early exit may have skipped members.

    Args:
        member_probabilities: For each member, an array of shape (row_count, class_count).
        evaluated_counts: For each row, how many of the first members were evaluated; the other
            members' values are ignored. None means all members.
    """

    def __init__(
        self, member_probabilities: Sequence[np.ndarray], evaluated_counts: np.ndarray | None = None
    ) -> None:
        self.member_count, row_count = len(member_probabilities), len(member_probabilities[0])
        if evaluated_counts is None:
            evaluated_counts = np.full(row_count, self.member_count)
        self._member_probabilities = member_probabilities
        self._evaluated_counts = evaluated_counts

    @cached_property
    def mean_probabilities(self) -> np.ndarray:
        """The uncalibrated mean over the evaluated members, of shape (row_count, class_count)."""
        sums = np.zeros(self._member_probabilities[0].shape)
        for index in range(self.member_count):
            self._add_member(sums, index)
        return sums / self._evaluated_counts[:, None]

    def predict_prefix_classes(self) -> np.ndarray:
        """Return the classes that the first 1, 2, ... members predict, as (members, rows)."""
        sums, classes = np.zeros(self._member_probabilities[0].shape), []
        for index in range(self.member_count):
            self._add_member(sums, index)
            classes.append(sums.argmax(axis=1))
        return np.array(classes)

    def count_votes(self) -> np.ndarray:
        """Return how many evaluated members predict each class, as (row_count, class_count)."""
        votes = np.zeros(self._member_probabilities[0].shape, "int16")
        for index, probabilities in enumerate(self._member_probabilities):
            is_evaluated = index < self._evaluated_counts
            votes[np.arange(len(votes)), probabilities.argmax(axis=1)] += is_evaluated
        return votes

    def get_member_probabilities(self, indices: Sequence[int] | np.ndarray) -> np.ndarray | None:
        """Return (member_count, len(indices), class_count), or None if any member was skipped."""
        if (self._evaluated_counts[indices] < self.member_count).any():
            return None
        return np.array([probabilities[indices] for probabilities in self._member_probabilities])

    def _add_member(self, sums: np.ndarray, index: int) -> None:
        is_evaluated = index < self._evaluated_counts[:, None]
        np.add(sums, self._member_probabilities[index], out=sums, where=is_evaluated)


class Predictor:
    """Runs members on a local pool, and computes each member's output for a row at most once."""

    def __init__(self, pool: LocalPool, cache: ResultCache) -> None:
        self._pool, self._cache = pool, cache

    def predict(
        self, members: Sequence[Member], images: np.ndarray, early_exit: bool = False
    ) -> EnsemblePrediction:
        """Run `members` on `images`, with test-time augmentation.

        Args:
            members: The members to run.
            images: Pixels as uint8 of shape (row_count, height, width, channels).
            early_exit: Skip the members that cannot change a row's predicted class. The classes
                are the same as without it, but the probabilities are approximate.
        """
        if not early_exit or len(images) == 1:
            return EnsemblePrediction(self.predict_members(members, images))
        state = _PredictionState(members, images, self._pool, self._cache)
        return _predict_with_early_exit(state)

    def predict_members(self, members: Sequence[Member], images: np.ndarray) -> list[np.ndarray]:
        """Return each member's probabilities (row_count, class_count), computed in float32."""
        state = _PredictionState(members, images, self._pool, self._cache)
        return state.predict_rows(len(members), np.arange(len(images)), FLOAT32)

    def compute_activations(
        self, member: Member, image: np.ndarray
    ) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """Return each layer's output for one image by layer name, and the first kernel."""
        arguments = create_model_payload(member), image
        return self._pool.run_task(Task(select_backend(member), "compute_activations", arguments))


def select_backend(member: Member) -> str:
    """Return the backend that trained `member` if it is installed. Any backend can load it."""
    backend = member.run.runtime.backend
    return backend if backend == "tensorflow" or find_spec(backend) else "tensorflow"


def create_model_payload(member: Member) -> LazyPayload:
    """Wrap a member's .keras file, so that a worker loads it only once."""
    return LazyPayload(member.model_digest, lambda: member.model_bytes)


class _PredictionState:
    """The outputs that are known so far for one set of members and images."""

    def __init__(
        self, members: Sequence[Member], images: np.ndarray, pool: LocalPool, cache: ResultCache
    ) -> None:
        self.members, self.images = members, images
        self.gpus = resources.list_visible_gpus()
        self._pool, self._cache = pool, cache
        # By member index and precision. As in the cache, a row that is not yet computed is NaN.
        self._outputs: dict[tuple[int, str], np.ndarray] = {}

    def predict_rows(
        self, member_count: int, indices: np.ndarray, precision: str
    ) -> list[np.ndarray]:
        """Return the first `member_count` members' probabilities for the rows `indices`."""
        outputs = [self._get_outputs(index, precision) for index in range(member_count)]
        chunks = [
            (member_index, chunk)
            for member_index, probabilities in enumerate(outputs)
            for chunk in self._split_into_chunks(indices[np.isnan(probabilities[indices, 0])])
        ]
        if chunks and self.gpus:  # This sizes the pool by the GPUs, if the backend can use them.
            self._pool.get_runtimes(select_backend(self.members[0]), precision)
        tasks = (self._create_task(index, chunk, precision) for index, chunk in chunks)
        if len(self.images) == 1:  # A second worker would have to load every member too.
            results = enumerate(map(self._pool.run_task, tasks))
        else:
            results = self._pool.run_tasks(tasks)  # type: ignore[assignment]

        pending_counts = Counter(member_index for member_index, _ in chunks)
        for chunk_index, probabilities in results:
            member_index, chunk = chunks[chunk_index]
            if not np.isfinite(probabilities).all():
                raise WorkerError(f"The outputs of member {member_index} are not finite.")
            outputs[member_index][chunk] = probabilities
            pending_counts[member_index] -= 1
            if not pending_counts[member_index]:
                self._save_outputs(member_index, precision)
        if len(indices) == len(self.images):
            return outputs
        return [probabilities[indices] for probabilities in outputs]

    def _split_into_chunks(self, indices: np.ndarray) -> list[np.ndarray]:
        chunk_size = max(1, MAX_CHUNK_BYTES // self.images[0].nbytes)
        chunks = [indices[i : i + chunk_size] for i in range(0, len(indices), chunk_size)]
        if len(self.images) == 1:
            return chunks
        # A single row would take another code path, which rounds differently, so it is repeated.
        return [np.resize(chunk, max(2, len(chunk))) for chunk in chunks]

    def _create_task(self, member_index: int, indices: np.ndarray, precision: str) -> Task:
        member = self.members[member_index]
        arguments = create_model_payload(member), member.config, self.images[indices], precision
        return Task(select_backend(member), "predict", arguments)

    def _get_outputs(self, member_index: int, precision: str) -> np.ndarray:
        key = member_index, precision
        if key not in self._outputs:
            shape = len(self.images), self.members[member_index].config.class_count
            cached = []
            if self._cache.directory:
                cached = self._cache.load_arrays(CACHE_NAMESPACE, self._compute_fingerprint(*key))
            self._outputs[key] = cached[0] if cached else np.full(shape, np.nan, "float32")
        return self._outputs[key]

    def _save_outputs(self, member_index: int, precision: str) -> None:
        if self._cache.directory:
            fingerprint = self._compute_fingerprint(member_index, precision)
            outputs = self._outputs[member_index, precision]
            with suppress(OutputError):  # Predicting must work on a read-only disk.
                self._cache.save_arrays(CACHE_NAMESPACE, fingerprint, outputs)

    def _compute_fingerprint(self, member_index: int, precision: str) -> str:
        member = self.members[member_index]
        environment = self._environments[select_backend(member)]
        return compute_fingerprint(
            member.model_digest, member.config, self._image_digest, precision, environment
        )

    @cached_property
    def _image_digest(self) -> str:
        return compute_sha256(np.ascontiguousarray(self.images).data)

    @cached_property
    def _environments(self) -> dict[str, tuple]:
        """The library versions, the code digest and the GPUs, by backend."""
        code_digest = compute_code_digest(WORKER_MODULE)
        return {
            backend: (runtime.get_library_versions(backend), code_digest, self.gpus)
            for backend in set(map(select_backend, self.members))
        }


def _predict_with_early_exit(state: _PredictionState) -> EnsemblePrediction:
    """Run a quorum on all rows, then all members on undecided rows, then float32 on near ties."""
    member_count, row_count = len(state.members), len(state.images)
    first_member = state.members[0]
    precision = FLOAT32 if state.gpus else runtime.get_cpu_precision(select_backend(first_member))
    outputs = np.zeros((member_count, row_count, first_member.config.class_count), "float32")
    evaluated_counts = np.empty(row_count, int)
    undecided_indices = np.arange(row_count)

    ensemble_sizes = range(1, member_count + 1)
    quorum_sizes = [get_quorum_size(size) for size in ensemble_sizes]
    for counts in (quorum_sizes, ensemble_sizes):
        probabilities = state.predict_rows(counts[-1], undecided_indices, precision)
        outputs[: counts[-1], undecided_indices] = probabilities
        evaluated_counts[undecided_indices] = counts[-1]
        undecided_indices = undecided_indices[find_undecided_rows(probabilities, counts)]
    outputs[:, undecided_indices] = state.predict_rows(member_count, undecided_indices, FLOAT32)
    return EnsemblePrediction(list(outputs), evaluated_counts)
