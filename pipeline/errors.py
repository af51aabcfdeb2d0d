"""The exceptions for errors that the user can correct. Commands print them without a traceback."""


class PipelineError(ValueError):
    """Base class. The message names the location, the parameter, its value and the remedy.

    Attributes:
        parameter: The param, argument or command-line option to change, if there is a single one.
    """

    def __init__(self, message: str, parameter: str | None = None) -> None:
        super().__init__(message)
        self.parameter = parameter


class ConfigError(PipelineError):
    """A param, an argument, a command-line option or the workspace's configuration is invalid."""


class DataError(PipelineError):
    """The input images or labels are missing, malformed or inconsistent."""


class ArtifactError(PipelineError):
    """The output of an earlier step, such as `models/`, is missing, corrupted or stale."""


class OutputError(PipelineError):
    """An output file cannot be written, or would overwrite a file that must be kept."""


class WorkerError(PipelineError):
    """A worker process or the Dask cluster failed."""


class SubmissionError(PipelineError):
    """A submission is invalid, or cannot be blended or uploaded."""
