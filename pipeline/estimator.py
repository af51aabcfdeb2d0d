"""The ensemble as a scikit-learn classifier, on the same library as the commands."""

import logging
import math
import os
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_consistent_length
from sklearn.utils.validation import check_is_fitted

from pipeline import console, estimator_inputs, estimator_labels
from pipeline.cache import ResultCache
from pipeline.config import presets
from pipeline.config.params import MEMBER_PREFIXES, Params
from pipeline.data import loading, validation
from pipeline.data.dataset import Dataset
from pipeline.data.exclusion import read_excluded_indices
from pipeline.data.groups import assign_groups
from pipeline.data.image_set import ImageSet
from pipeline.data.schema import Schema
from pipeline.ensemble import migrations, serialization
from pipeline.ensemble.aggregation import apply_temperature
from pipeline.ensemble.ensemble import Ensemble
from pipeline.ensemble.export import export_ensemble
from pipeline.ensemble.predictor import EnsemblePrediction, Predictor
from pipeline.ensemble.trainer import open_trainer
from pipeline.errors import ConfigError, DataError
from pipeline.parallel.local_pool import LocalPool
from pipeline.planning.plan import create_plan
from pipeline.progress import ProgressCallback, ignore_progress

if TYPE_CHECKING:
    from pipeline.evaluation.report import HtmlReport

PYTHON_SOURCE = "Python"  # `Schema.source` of a training set that was given to `fit`

logger = logging.getLogger(__name__)


class EnsembleClassifier(ClassifierMixin, BaseEstimator):
    """An ensemble of augmented CNNs for small images.

    Every `X` is a DataFrame with one column per pixel, or an array of shape
    (row_count, pixel_count), (row_count, height, width), or that with channels first or last.
    It can also be a sequence of image paths, or of arrays of mixed sizes, which are resized.
    Invalid input raises a ValueError.

    Args:
        preset: The params to start from; `pipeline models` lists the presets.
        size: The number of members. None uses the preset's.
        seed: The base seed: member i uses `seed + i`.
        params: Overrides of the preset by their names in params.yaml, such as
            `{"train.epochs": 3}`.
        workers: The number of processes. None uses one per core, within joblib's limit; -1 is all
            of those cores, and -2 all but one. It does not affect the results.
        verbose: If true, `fit` prints its messages and progress to stdout. Otherwise it shows no
            progress, and its messages go to the `pipeline` logger, at INFO or WARNING level.

    Attributes:
        classes_: The sorted labels, of shape (class_count,).
        n_features_in_: The number of columns of `X` in `fit`; for shaped images, the values per
            image.
        feature_names_in_: The column names of `X` in `fit`. Defined only if all are strings.
        oof_proba_: Calibrated out-of-fold probabilities of shape (row_count, class_count). A row
            that no member held out is NaN.
        ensemble_: The members with their configs, and the plan.
    """

    def __init__(
        self,
        preset: str = "default",
        size: int | None = None,
        seed: int = 0,
        params: Mapping[str, Any] | None = None,
        workers: int | None = None,
        verbose: bool | int = True,
    ) -> None:
        self.preset = preset
        self.size = size
        self.seed = seed
        self.params = params
        self.workers = workers
        self.verbose = verbose

    def fit(self, X: Any, y: Any, unlabelled: Any = None, groups: Any = None) -> Self:
        """Resolve the `auto` params, train the members, and calibrate the ensemble.

        Args:
            X: The training images.
            y: Labels of any sortable type, of shape (row_count,); or one-hot labels, whose classes
                are the column indices, or a DataFrame's column names.
            unlabelled: Images in the format of `X`, for the param `ensemble.pseudo_labels`.
            groups: One value per row, such as a patient id. Rows with equal values share a fold.
                By default, a column of `X` is used as `data.group_column` describes.

        Returns:
            This classifier.
        """
        params = self._build_params()
        y = estimator_labels.validate_labels(y)
        train = estimator_inputs.read_training_rows(X, params.data)
        dataset, classes = _create_dataset(train, y)
        if groups is None:
            group_names = loading.check_groups_found(train, params.data).annotations.groups
        else:
            group_names = estimator_labels.validate_groups(groups, len(y))
        dataset = dataset.update_schema(**estimator_inputs.describe_features(X))
        if params.data.exclude:
            excluded_indices = _find_excluded_rows(Path(params.data.exclude), dataset)
            dataset = dataset.update_schema(excluded=excluded_indices)
        if unlabelled is not None:
            image_set = _read_prediction_rows(unlabelled, "unlabelled", params, dataset.schema)
            dataset = dataset.add_unlabeled_images(image_set)
        worker_count, cache = self._validate_workers(), ResultCache()
        with self._show_output() as on_progress:
            for note in train.annotations.notes:
                logger.info(note)
            dataset = assign_groups(dataset, group_names)
            with open_trainer(dataset, params.backend, cache, on_progress, worker_count) as trainer:
                ensemble = trainer.train_ensemble(params, create_plan(params, trainer))
        self._set_fitted_attributes(ensemble, classes)
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return calibrated probabilities (row_count, class_count), in the order of `classes_`."""
        _, prediction = self._run_members(X)
        probabilities = apply_temperature(prediction.mean_probabilities, self.ensemble_.temperature)
        return probabilities[:, self._class_order]

    def predict(self, X: Any) -> np.ndarray:
        """Return the most probable label of each image, of shape (row_count,)."""
        _, prediction = self._run_members(X, early_exit=True)
        return self.classes_[prediction.mean_probabilities[:, self._class_order].argmax(axis=1)]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy on `X`. As in `fit`, `y` may be one-hot."""
        return float(super().score(X, estimator_labels.decode_labels(y), sample_weight))

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write the ensemble to the directory `folder`, which `load` and the commands read.

        An ensemble that is already there is replaced, and other files are kept.
        """
        check_is_fitted(self)
        schema = self.ensemble_.schema
        if schema.label_type is not None:
            ensemble_classes = self.classes_[np.argsort(self._class_order)]
            label_values = estimator_labels.encode_classes(ensemble_classes)
            schema = schema.model_copy(update={"label_values": label_values})
        serialization.save_ensemble(replace(self.ensemble_, schema=schema), Path(folder))

    def export(self, file: str | os.PathLike[str]) -> None:
        """Write one .keras `file` that computes `predict_proba` without this package.

        The model takes shaped images, with the scale and the axis order of the training data.
        """
        check_is_fitted(self)
        estimator_inputs.warn_about_export_order(self.ensemble_.schema)
        with closing(LocalPool(self._validate_workers())) as pool:
            export_ensemble(self.ensemble_, Path(file), pool, self._class_order.tolist())

    def report(self, X: Any, y: Any, X_test: Any = None) -> "HtmlReport":
        """Render the evaluation report.

        Args:
            X: The images that were passed to `fit`.
            y: The labels that were passed to `fit`.
            X_test: Test images. They are scored if they are a DataFrame with a label column.

        Returns:
            The HTML as a string, which a notebook shows inline.
        """
        from pipeline.evaluation.report import render_report
        from pipeline.evaluation.results import EvaluationResult

        check_is_fitted(self)
        schema = self.ensemble_.schema
        image_set = estimator_inputs.read_rows(X, "X", self._build_params().data, schema)
        dataset, _ = _create_dataset(image_set, estimator_labels.validate_labels(y))
        if not dataset.schema.is_same_data(schema):
            raise DataError("X and y are not the data that this ensemble was fitted on.", "X")
        ensemble = migrations.restore_validation_indices(self.ensemble_, dataset.labels)
        if X_test is None:
            return render_report(EvaluationResult(ensemble, dataset))
        return render_report(EvaluationResult(ensemble, dataset, *self._run_members(X_test)))

    def __sklearn_tags__(self) -> Tags:
        """Declare that `X` may have more than two dimensions."""
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags

    def _run_members(self, X: Any, early_exit: bool = False) -> tuple[ImageSet, EnsemblePrediction]:
        check_is_fitted(self)
        image_set = _read_prediction_rows(X, "X", self._build_params(), self.ensemble_.schema)
        with closing(LocalPool(self._validate_workers())) as pool:
            predictor = Predictor(pool, ResultCache())
            return image_set, predictor.predict(
                self.ensemble_.members, image_set.images, early_exit
            )

    @contextmanager
    def _show_output(self) -> Iterator[ProgressCallback]:
        if not self.verbose:
            yield ignore_progress
            return
        with console.print_log_messages(), console.show_progress() as on_progress:
            yield on_progress

    def _validate_workers(self) -> int | None:
        if self.workers is None:
            return None
        is_integer = isinstance(self.workers, Integral) and not isinstance(self.workers, bool)
        if not is_integer or self.workers == 0:
            raise ConfigError(
                f"{type(self).__name__}: workers must be None or a nonzero integer, where -1 "
                f"uses all cores. Received: workers={self.workers!r}",
                "workers",
            )
        return int(self.workers)

    def _build_params(self) -> Params:
        """Combine the preset, `params`, and then `seed` and `size` unless those are defaults."""
        location = type(self).__name__
        params = presets.load_preset(self.preset)
        params = params.apply_overrides(_convert_to_yaml_types(self.params or {}), location)
        overrides = {}
        if self.seed != 0:
            overrides["ensemble.seed"] = self.seed
        if self.size is not None:
            overrides["ensemble.size"] = self.size
        return params.apply_overrides(_convert_to_yaml_types(overrides), location)

    def _set_fitted_attributes(self, ensemble: Ensemble, classes: np.ndarray) -> None:
        """Set the attributes. `classes` has the ensemble's order, where "2" precedes "10"."""
        self.ensemble_ = ensemble
        self._class_order = np.argsort(classes, kind="stable")
        self.classes_ = classes[self._class_order]
        self.n_features_in_ = ensemble.schema.feature_count or math.prod(ensemble.schema.shape)
        if ensemble.schema.feature_names is not None:
            self.feature_names_in_ = np.array(ensemble.schema.feature_names, dtype=object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_
        self.oof_proba_ = ensemble.compute_oof_probabilities()[:, self._class_order]


def load(folder: str | os.PathLike[str]) -> EnsembleClassifier:
    """Load a fitted classifier.

    Args:
        folder: A directory that `EnsembleClassifier.save` or the `train` command wrote.

    Returns:
        A classifier whose params have every `auto` resolved, so a clone refits the same model.
    """
    ensemble = serialization.load_ensemble(Path(folder))
    params, data_params = ensemble.params, ensemble.data_params
    if ensemble.schema.source != PYTHON_SOURCE:  # The X of a refit need not have a file's columns.
        for name in ("data.label_column", "data.id_column", "data.group_column"):
            del data_params[name]
    other_params = params.select_values(*MEMBER_PREFIXES, "validation.", "ensemble.pseudo_labels")
    classifier = EnsembleClassifier(
        size=params.ensemble.size, seed=params.ensemble.seed, params=data_params | other_params
    )
    classifier._set_fitted_attributes(ensemble, estimator_labels.decode_classes(ensemble.schema))
    return classifier


def _create_dataset(image_set: ImageSet, y: np.ndarray) -> tuple[Dataset, np.ndarray]:
    """Return the training set, and its classes as values of `y` in the ensemble's order."""
    check_consistent_length(image_set.images, y)
    classes, class_names, labels = estimator_labels.find_classes(y)
    labeled_images = replace(image_set, annotations=replace(image_set.annotations, labels=labels))
    dataset = validation.create_dataset(labeled_images, PYTHON_SOURCE, class_names)
    return dataset.update_schema(label_type=y.dtype.str), classes


def _find_excluded_rows(path: Path, dataset: Dataset) -> list[int]:
    """Return the row indices that `path` lists, and those of oversampled rows with their ids."""
    indices = read_excluded_indices(path, dataset)
    if not len(dataset.ids):
        return indices
    return np.flatnonzero(np.isin(dataset.ids, dataset.ids[indices])).tolist()


def _read_prediction_rows(X: Any, input_name: str, params: Params, schema: Schema) -> ImageSet:
    image_set = estimator_inputs.read_rows(X, input_name, params.data, schema)
    validation.check_distribution(image_set, schema, params.data)
    return image_set


def _convert_to_yaml_types(value: Any) -> Any:
    """Convert NumPy scalars, which a grid search passes, to Python's, and tuples to lists."""
    if isinstance(value, Mapping):
        return {key: _convert_to_yaml_types(item) for key, item in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [_convert_to_yaml_types(item) for item in value]
    return value.item() if isinstance(value, np.generic) else value
