"""Calling Kaggle's official client, with a timeout and with errors that state the remedy."""

import http.client
import io
import shutil
import socket
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager, redirect_stdout, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any, TypeVar

from pipeline.errors import ConfigError, PipelineError

STALL_TIMEOUT_SECONDS = 45.0  # without progress
POLLS_PER_TIMEOUT = 20
THREAD_NAME = "kaggle-request"
MAX_UNSENT_BYTES = 2**15  # in a socket's send buffer
NETWORK_LIBRARIES = ("requests", "urllib3", "http", "ssl", "socket")
CREDENTIALS_ADVICE = (
    "Create a token at https://www.kaggle.com/settings/api and set KAGGLE_API_TOKEN, "
    "or run `kaggle auth login`."
)

Result = TypeVar("Result")


class KaggleApiError(PipelineError):
    """A call to Kaggle failed.

    Attributes:
        status: The HTTP status of Kaggle's response, or None if there was no error response.
    """

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class KaggleClient:
    """An authenticated client for one competition, or for one dataset named OWNER/DATASET."""

    def __init__(self, name: str) -> None:
        if find_spec("kaggle") is None:
            raise ConfigError('The Kaggle client is not installed. Run `pip install ".[kaggle]"`.')
        self.name = name
        self.api: Any = None  # `call_api` reads it if authentication fails.
        self.api = self.call_api("authenticating", _authenticate_api)

    def call_api(
        self,
        activity: str,
        request: Callable[[], Result],
        get_byte_count: Callable[[], int] = lambda: 0,
    ) -> Result:
        """Run `request` in a thread, because the official client has no timeouts.

        Args:
            activity: What the request does, for error messages, such as `uploading`.
            request: Calls `self.api`.
            get_byte_count: The bytes transferred so far. A change restarts the timeout.

        Raises:
            KaggleApiError: If the request fails or stalls. The message contains no credentials.
        """
        future: Future[Result] = Future()

        def run_request() -> None:
            try:
                future.set_result(request())
            except BaseException as error:
                future.set_exception(error)

        with redirect_stdout(io.StringIO()):  # The client prints help texts and signed URLs.
            last_byte_count, last_progress_time = get_byte_count(), time.monotonic()
            threading.Thread(target=run_request, name=THREAD_NAME, daemon=True).start()
            while not wait([future], STALL_TIMEOUT_SECONDS / POLLS_PER_TIMEOUT).done:
                if (byte_count := get_byte_count()) != last_byte_count:
                    last_byte_count, last_progress_time = byte_count, time.monotonic()
                elif time.monotonic() - last_progress_time >= STALL_TIMEOUT_SECONDS:
                    raise KaggleApiError(
                        f"The connection to Kaggle stalled while {activity}: "
                        f"no progress for {STALL_TIMEOUT_SECONDS:g} s."
                    )
        try:
            return future.result()
        except SystemExit:
            message = f"No valid Kaggle credentials were found. {CREDENTIALS_ADVICE}"
            raise KaggleApiError(message) from None
        except Exception as error:
            raise self._translate_error(activity, error) from None

    def _translate_error(self, activity: str, error: Exception) -> KaggleApiError:
        response = getattr(error, "response", None)
        if response is None:
            return KaggleApiError(_describe_local_error(activity, error))
        status, reason = response.status_code, response.reason
        with suppress(ValueError, KeyError, TypeError, AttributeError):
            body = response.json().get("error") or response.json()
            status, reason = body.get("code", status), body["message"]
        for key in ("key", "token"):
            if self.api and (secret := self.api.config_values.get(key)):
                reason = reason.replace(secret, "***")
        advice = self._get_advice(activity, status, reason.lower())
        return KaggleApiError(f"{advice}\nKaggle's response ({status}): {reason}", status)

    def _get_advice(self, activity: str, status: int, reason: str) -> str:
        rules_url = f"https://www.kaggle.com/competitions/{self.name}/rules"
        if status == 401:
            return f"Kaggle rejected the credentials. {CREDENTIALS_ADVICE}"
        if "/" in self.name and status in (403, 404):
            return f"Check the dataset's name, {self.name!r}, and that you have access to it."
        if "rules" in reason:
            return f"Accept the competition's rules first, at {rules_url}."
        if "notebook" in reason or "kernel" in reason:
            return f"{self.name} accepts submissions from Kaggle notebooks only."
        if status == 400 and ("daily" in reason or "allowance" in reason):
            return "The daily submission limit is reached. Try again tomorrow."
        if status in (403, 404):
            return (
                f"Check the competition's name, {self.name!r}. "
                f"If it is correct, accept the rules at {rules_url}."
            )
        return f"Kaggle rejected the request while {activity}."


def download_archive(name: str, output_directory: Path) -> None:
    """Download a competition's or a dataset's archive. A failure leaves no partial file."""
    client = KaggleClient(name)
    method_name = "dataset_download_files" if "/" in name else "competition_download_files"
    with tempfile.TemporaryDirectory() as temporary_directory:
        client.call_api(
            "downloading",
            lambda: getattr(client.api, method_name)(name, temporary_directory, force=True),
            lambda: _sum_file_sizes(Path(temporary_directory)),
        )
        shutil.copytree(temporary_directory, output_directory, dirs_exist_ok=True)


@contextmanager
def count_sent_bytes() -> Iterator[Callable[[], int]]:
    """Yield a function that returns the number of bytes sent over HTTP inside the block.

    The Kaggle client has no progress callback, so this wraps the standard library's `send`.
    """
    original_send, byte_count = http.client.HTTPConnection.send, 0

    def send_and_count(connection: http.client.HTTPConnection, data: Any) -> None:
        nonlocal byte_count
        original_send(connection, data)
        byte_count += len(data) if isinstance(data, bytes) else 1
        # Otherwise the kernel accepts megabytes at once, and a slow link looks stalled while it
        # sends them. Unlike SO_SNDBUF, this option does not limit throughput. Windows lacks it.
        with suppress(AttributeError, OSError):
            connection.sock.setsockopt(
                socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, MAX_UNSENT_BYTES
            )

    http.client.HTTPConnection.send = send_and_count  # type: ignore[method-assign, assignment]
    try:
        yield lambda: byte_count
    finally:
        http.client.HTTPConnection.send = original_send  # type: ignore[method-assign]


def _sum_file_sizes(directory: Path) -> int:
    byte_count = 0
    for path in directory.iterdir():
        with suppress(FileNotFoundError):  # The client may remove a temporary file meanwhile.
            byte_count += path.stat().st_size
    return byte_count


def _describe_local_error(activity: str, error: Exception) -> str:
    """Describe an error without a response by its type, since its text may hold a signed URL."""
    type_name, library = type(error).__name__, type(error).__module__.partition(".")[0]
    if library in NETWORK_LIBRARIES or isinstance(error, ConnectionError | TimeoutError):
        return f"The connection to Kaggle failed while {activity}: {type_name}."
    if isinstance(error, OSError):
        return f"A local error occurred while {activity}: {error.strerror or type_name}."
    advice = "Run `pip install --upgrade kaggle six`."
    if isinstance(error, ImportError):
        return f"The Kaggle client cannot be imported: {error}. {advice}"
    if isinstance(error, AttributeError | TypeError):
        return f"The Kaggle client may be too old for {activity} ({type_name}). {advice}"
    return f"The Kaggle client failed while {activity}: {type_name}."


def _authenticate_api() -> Any:
    from kaggle.api.kaggle_api_extended import KaggleApi

    api = KaggleApi()
    api.authenticate()
    return api
