"""Reading and checking a workspace's training set and the images to predict."""

import filecmp
import hashlib
import logging
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

from pipeline.cache import ResultCache
from pipeline.config.schema import DataConfig
from pipeline.data import listing, loading, validation
from pipeline.data.dataset import Dataset
from pipeline.data.discovery import download
from pipeline.data.image_set import ImageSet
from pipeline.data.layout import DataLayout, PixelSource, Source
from pipeline.data.schema import Schema
from pipeline.errors import ArtifactError, DataError, OutputError, PipelineError
from pipeline.fingerprint import compute_code_digest
from pipeline.formatting import format_list
from pipeline.progress import ProgressCallback, ignore_progress
from pipeline.submission.template import Template, create_template
from pipeline.workspace import data_source
from pipeline.workspace.paths import Workspace

INPUT_OPTION_SOURCE = "--input"  # the `source` of images that are not the workspace's test set
NO_TEST_IMAGES_MESSAGE = "There are no test images, so there is nothing to submit."
TEST_CACHE_NAMESPACE = "test-images"
HASH_BLOCK_BYTES = 2**20
DIGEST_PREFIX_LENGTH = 6  # in error messages

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class PredictionInput:
    """Images to predict, and the format of their submission."""

    source: str
    image_set: ImageSet
    template: Template
    files: list[listing.DataFile]  # that the images were read from

    @property
    def allows_early_exit(self) -> bool:
        """Whether only the predicted classes matter: no probability is submitted or scored."""
        is_scored = bool(self.image_set.labels) and self.source != INPUT_OPTION_SOURCE
        return not (self.template.probability_class_indices or is_scored)

    def hash_files(self) -> str:
        """Hash the files' contents. Unlike `image_set.digest`, preprocessing has no effect."""
        combined_hash = hashlib.sha256()
        for file in self.files:
            file_hash = hashlib.sha256()
            with file.open() as stream:
                while block := stream.read(HASH_BLOCK_BYTES):
                    file_hash.update(block)
            combined_hash.update(file_hash.digest())
        return combined_hash.hexdigest()


@dataclass(frozen=True)
class DataLoader:
    """Reads the files of a workspace's `data.source`."""

    workspace: Workspace
    config: DataConfig
    on_progress: ProgressCallback = ignore_progress

    @cached_property
    def source(self) -> str:
        """The resolved `data.source`."""
        return data_source.resolve_source(self.workspace, self.config)

    @cached_property
    def directory(self) -> Path:
        """The source's existing directory."""
        directory = data_source.get_source_directory(self.workspace, self.source)
        if not directory.is_dir():
            raise ArtifactError(f"data.source {self.source} has not been fetched to {directory}.")
        return directory

    @cached_property
    def layout(self) -> DataLayout:
        """The role of each of the source's files."""
        display_path = data_source.get_display_path(self.source)
        data_files = listing.list_files(self.directory, display_path)
        if exclude_path := data_source.get_exclude_path(self.workspace, self.config):
            directory, exclude_path = self.directory.resolve(), exclude_path.resolve()
            data_files = [
                file
                for file in data_files
                if file.name != exclude_path.name or directory / file.path != exclude_path
            ]
        return download.discover_layout(data_files, f"{display_path}/", self.config)

    def copy_with_input_checks(self, is_enabled: bool) -> Self:
        """Return a loader that runs the input checks or, like `data.as_is`, skips them."""
        return replace(self, config=self.config.model_copy(update={"as_is": not is_enabled}))

    def load_training_split(self) -> ImageSet:
        """Read the training files."""
        return loading.load_training_split(self.layout, self.config, self.on_progress)

    def load_training_set(self, train: ImageSet | None = None) -> Dataset:
        """Check the result of `load_training_split`, and encode it. No rows are grouped yet."""
        train = train or self.load_training_split()
        return validation.create_dataset(train, self.source, skip_checks=self.config.as_is)

    def load_schema(self, dataset: Dataset | None = None) -> Schema:
        """Return the schema of the current training files, which is cached until they change.

        Args:
            dataset: The result of `load_training_set`, if the caller already has it.
        """
        key = self._get_cache_key()

        def dump_schema() -> str:
            return (dataset or self.load_training_set()).schema.model_dump_json()

        text = data_source.compute_from_files(self.workspace, self.directory, key, dump_schema)
        return Schema.model_validate_json(text)

    def check_trained_on(self, model_schema: Schema, dataset: Dataset | None = None) -> None:
        """Raise ArtifactError unless the training files, and `dataset`, match `model_schema`."""
        current_schema = self.load_schema()
        schemas: dict[object, Schema] = {current_schema.file: current_schema}
        if dataset:
            schemas[self.workspace.prepared_directory] = dataset.schema
        for location, schema in schemas.items():
            if not schema.is_same_data(model_schema):
                raise ArtifactError(
                    f"{self.workspace.model_directory} was trained on other data "
                    f"({_describe_data(model_schema)}) than {location} now holds "
                    f"({_describe_data(schema)}). "
                    "To use that ensemble on other images, pass them with --input."
                )

    def load_input(
        self, schema: Schema, path: Path | None = None, metric_name: str = "auto"
    ) -> PredictionInput | None:
        """Read the images at `path`, or by default the test set. None means there are none.

        `metric_name` is `validation.metric`, which can make the submission hold probabilities.
        """
        is_test_set = path is None or self._is_test_file(path)
        source = download.discover_input(path) if path and not is_test_set else self.layout.test
        if source is None:
            return None
        if is_test_set:
            image_set = self._load_cached_test_split(source, schema)
        else:
            image_set = loading.load_test_split(source, self.config, schema, self.on_progress)
            for note in image_set.annotations.notes if image_set else ():
                logger.info(note)
        if image_set is None:
            return None
        sample = self.layout.sample_submission if is_test_set else None
        template = create_template(image_set, sample, schema, self.config, metric_name)
        source_name = self.source if is_test_set else INPUT_OPTION_SOURCE
        return PredictionInput(source_name, image_set, template, source.files)

    def load_required_input(
        self, schema: Schema, path: Path | None, metric_name: str = "auto"
    ) -> PredictionInput:
        """Call `load_input`, and raise DataError if there are no images."""
        prediction_input = self.load_input(schema, path, metric_name)
        if prediction_input is None:
            raise DataError(NO_TEST_IMAGES_MESSAGE)
        return prediction_input

    def _get_cache_key(self) -> tuple[object, ...]:
        return self.source, self.config, compute_code_digest("workspace.data_loader")

    def _load_cached_test_split(self, source: Source, schema: Schema) -> ImageSet | None:
        """Parse the test files only if they have changed. The cache keeps the latest result."""
        schema_json = schema.model_dump_json(exclude={"metric", "excluded", "groups_digest"})
        key = *self._get_cache_key(), schema_json
        fingerprint = data_source.compute_files_fingerprint(self.directory, key)
        cache = ResultCache(self.workspace.cache_directory)
        if arrays := cache.load_arrays(TEST_CACHE_NAMESPACE, fingerprint):
            return ImageSet.from_arrays(arrays)
        image_set = loading.load_test_split(source, self.config, schema, self.on_progress)
        if image_set:
            with suppress(OutputError):
                cache.clear_namespace(TEST_CACHE_NAMESPACE)
                cache.save_arrays(TEST_CACHE_NAMESPACE, fingerprint, *image_set.to_arrays())
        return image_set

    def _is_test_file(self, path: Path) -> bool:
        with suppress(PipelineError, OSError):
            test = self.layout.test
            # With a split column, only some rows of the file are the test set.
            if isinstance(test, PixelSource) and len(test.files) == 1 and not test.split_filter:
                test_path = self.directory / test.files[0].path
                return not test.files[0].is_archived and filecmp.cmp(path, test_path, shallow=False)
        return False


def _describe_data(schema: Schema) -> str:
    return f"digest {schema.digest[:DIGEST_PREFIX_LENGTH]}, classes {format_list(schema.classes)}"
