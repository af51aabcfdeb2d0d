"""`pipeline submit` and Kaggle data sources, with the official client and a loopback server."""

import errno
import http.client
import http.server
import importlib
import io
import json
import shutil
import socket
import sys
import threading
import time
import zipfile
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import (
    SUBMISSION_PATH,
    create_digit_rows,
    invoke_cli,
    load_digits,
    run_cli,
    run_shell,
    serve_http,
    set_params,
    write_csv,
)

from pipeline.data import mnist
from pipeline.errors import ConfigError, SubmissionError
from pipeline.submission import kaggle as kaggle_client
from pipeline.submission.kaggle import KaggleApiError
from pipeline.submission.upload import upload_submission

pytestmark = pytest.mark.usefixtures("trained_workspace")
SECRET = "0123456789abcdef-secret"
SUBMIT_COMMAND = "submit -c example"
NO_RESPONSE = object()
SHORT_TIMEOUT_SECONDS = 1.0
BLOCK_BYTES = 2**15
requires_recent_client = pytest.mark.skipif(
    version("kaggle") < "2.2", reason="this client version lacks the API method"
)


class FakeKaggle:
    """The state of the loopback server, and methods that run commands against it.

    Attributes:
        requests: The received bodies, by API method.
        responses: A queue of (status, content) by API method. The last item is repeated.
    """

    def __init__(self):
        self.url = None
        self.requests = {}
        self.read_delay_seconds = 0  # before each block of an upload
        self.test_finished = threading.Event()
        self.responses = {
            "IntrospectToken": [(200, {"active": True, "username": "me"})],
            "GetSubmissionLimits": [(200, {"numAllowedNow": 4})],
            "upload": [(200, {})],
            "CreateSubmission": [(200, {"ref": 42})],
            "GetSubmission": [(200, {"status": "COMPLETE", "publicScore": "0.99757"})],
            "ListSubmissions": [
                (200, {"submissions": [{"ref": 41, "status": "COMPLETE"}]}),
                (200, {"submissions": [{"ref": 42, "status": "COMPLETE", "publicScore": "0.9"}]}),
            ],
            "DownloadDataFiles": [(302, {})],
        }

    def run_command(self, command):
        """Run a command that must succeed, and return its output."""
        output = run_cli(*command.split())
        assert_no_secret(output)
        return output

    def run_expecting_error(self, error_class, command):
        """Run a command that must print an error of `error_class`, and return that error."""
        system_exit, output = invoke_cli(*command.split())
        assert system_exit.code == 1, output
        assert_no_secret(output)
        error = system_exit.__cause__
        assert isinstance(error, error_class), repr(error)
        assert str(error) in output
        return error

    def run_in_subprocess(self, command, expect_error=False):
        """Run a command including the client's import, which authenticates and prints."""
        Path("run.py").write_text(
            "from kagglesdk import kaggle_env\n"
            f"kaggle_env._env_to_endpoint[kaggle_env.KaggleEnv.PROD] = {self.url!r}\n"
            "from pipeline.cli import main\n"
            "main()\n"
        )
        output = run_shell(f"python run.py {command}", expect_error)
        assert_no_secret(output)
        return output


def create_handler_class(server):
    """Return a request handler that records requests in, and responds from, a FakeKaggle."""

    class RequestHandler(http.server.BaseHTTPRequestHandler):
        def read_body(self, delay_seconds):
            # A fixed receive buffer keeps the kernel from reading far ahead of this handler.
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4 * BLOCK_BYTES)
            byte_count = int(self.headers.get("Content-Length", 0))
            blocks = []
            for offset in range(0, byte_count, BLOCK_BYTES):
                server.test_finished.wait(delay_seconds)
                blocks.append(self.rfile.read(min(BLOCK_BYTES, byte_count - offset)))
            return b"".join(blocks)

        def do_POST(self):
            method = self.path.rpartition("/")[2]
            body = self.read_body(server.read_delay_seconds if method == "upload" else 0)
            server.requests.setdefault(method, []).append(body)
            queue = server.responses[method]
            response = queue.pop(0) if len(queue) > 1 else queue[0]
            if response is NO_RESPONSE:
                server.test_finished.wait()
                return
            status, content = response
            is_json = isinstance(content, dict)
            if is_json:
                content = json.dumps(content).encode()
            self.send_response(status)
            self.send_header("Content-Type", "application/json" if is_json else "application/zip")
            self.send_header("Content-Length", str(len(content)))
            self.send_header("Location", f"{server.url}/archive.zip")
            self.end_headers()
            self.wfile.write(content)

        do_GET = do_PUT = do_POST

    return RequestHandler


def create_error_response(status, message):
    return status, {"error": {"code": status, "message": message}}


def create_archive_response(train_path, test_path):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.write(train_path, "train.csv")
        archive.write(test_path, "test.csv")
    return 200, buffer.getvalue()


def assert_no_secret(output):
    assert SECRET not in output
    for path in Path("submissions").rglob("*.json"):
        assert SECRET not in path.read_text()


def upload_bytes(byte_count):
    path = Path("large.csv")
    path.write_bytes(b"0" * byte_count)
    upload_submission(path, None, "example", "message", Path("scores"))


@pytest.fixture
def kaggle(monkeypatch):
    server = FakeKaggle()
    # The client closes stdin if it cannot authenticate.
    monkeypatch.setattr(sys, "stdin", io.StringIO())
    with serve_http(create_handler_class(server)) as url:
        from kagglesdk import kaggle_env

        server.url = url
        # Importing `kaggle` authenticates, so redirect first. This is never undone: a thread that
        # outlives its test must not see the real endpoint.
        kaggle_env._env_to_endpoint[kaggle_env.KaggleEnv.PROD] = url
        importlib.import_module("kaggle")
        monkeypatch.setenv("KAGGLE_USERNAME", "me")
        monkeypatch.setenv("KAGGLE_KEY", SECRET)
        upload_response = {"token": "t", "createUrl": f"{url}/upload"}
        server.responses["StartSubmissionUpload"] = [(200, upload_response)]
        yield server
        server.test_finished.set()
        for thread in threading.enumerate():
            if thread.name == kaggle_client.THREAD_NAME:  # A request that timed out still runs.
                thread.join(timeout=5)


@pytest.fixture
def api_class(kaggle):
    return importlib.import_module("kaggle.api.kaggle_api_extended").KaggleApi


@pytest.fixture
def short_timeout(monkeypatch):
    monkeypatch.setattr(kaggle_client, "STALL_TIMEOUT_SECONDS", SHORT_TIMEOUT_SECONDS)


@requires_recent_client
def test_submission_is_uploaded_and_its_score_is_saved(kaggle, monkeypatch):
    monkeypatch.delenv("KAGGLE_KEY")
    monkeypatch.setenv("KAGGLE_API_TOKEN", SECRET)
    pending_responses = [create_error_response(404, "Not found"), (200, {"status": "PENDING"})]
    kaggle.responses["GetSubmission"] = pending_responses + kaggle.responses["GetSubmission"]

    output = kaggle.run_in_subprocess(f'{SUBMIT_COMMAND} -m "first try"')

    assert "4 submissions left today" in output
    assert "Public score: 0.99757" in output
    assert kaggle.requests["upload"] == [SUBMISSION_PATH.read_bytes()]
    [request] = map(json.loads, kaggle.requests["CreateSubmission"])
    assert request["competitionName"] == "example"
    assert request["submissionDescription"] == "first try"
    saved_score = json.loads(Path("submissions/scores/example-42.json").read_text())
    record = json.loads(Path("submissions/submission.record.json").read_text())
    assert saved_score["public_score"] == "0.99757"
    assert saved_score["record"] == record


def test_competition_is_fetched_as_data_source(kaggle):
    test_path = write_csv("new-test.csv", create_digit_rows(1000, 1030, has_labels=False))
    kaggle.responses["archive.zip"] = [create_archive_response("data/raw/train.csv", test_path)]
    set_params({"data.source": "kaggle:kannada-mnist"})
    assert "Data source: kaggle:kannada-mnist" in kaggle.run_command("fetch")
    assert "900 training and 30 test" in run_cli("prepare")
    assert list(kaggle.requests) == ["DownloadDataFiles", "archive.zip"]


def test_forbidden_download_links_to_rules_and_writes_nothing(kaggle):
    set_params({"data.source": "kaggle:kannada-mnist"})
    shutil.rmtree("derived")
    response = create_error_response(403, "You must accept the rules")
    kaggle.responses["DownloadDataFiles"] = [response]
    error = kaggle.run_expecting_error(KaggleApiError, "fetch")
    assert error.status == 403
    assert "competitions/kannada-mnist/rules" in str(error)
    assert not Path("derived").exists()


def test_dataset_is_fetched_as_data_source_but_is_not_a_competition(kaggle):
    archive_response = create_archive_response("data/raw/train.csv", "data/raw/test.csv")
    kaggle.responses["DownloadDataset"] = [(302, {})]
    kaggle.responses["archive.zip"] = [archive_response]
    set_params({"data.source": "kaggle:someone/digits"})

    kaggle.run_command("fetch")

    request = json.loads(kaggle.requests["DownloadDataset"][0])
    assert request["ownerSlug"] == "someone"
    assert request["datasetSlug"] == "digits"
    assert "900 training and 200 test" in run_cli("prepare")
    assert kaggle.run_expecting_error(ConfigError, "submit").parameter == "--competition"


@pytest.mark.parametrize(
    ("method", "response", "expected_status", "expected_text"),
    [
        (
            "StartSubmissionUpload",
            create_error_response(401, f"Bad key {SECRET}"),
            401,
            "KAGGLE_API_TOKEN",
        ),
        (
            "StartSubmissionUpload",
            create_error_response(403, "Accept the rules"),
            403,
            "competition's rules",
        ),
        (
            "StartSubmissionUpload",
            create_error_response(403, "Permission denied"),
            403,
            "name, 'example'",
        ),
        ("StartSubmissionUpload", (502, b"<html>"), 502, "(502)"),
        ("CreateSubmission", (400, {"message": "Daily allowance used"}), 400, "daily submission"),
        (
            "CreateSubmission",
            create_error_response(400, "Only from Notebooks"),
            400,
            "Kaggle notebooks",
        ),
        ("upload", (500, {}), None, f"upload of {SUBMISSION_PATH}"),
        pytest.param(
            "GetSubmissionLimits",
            (200, {"numToday": 5}),
            None,
            "daily submission",
            marks=requires_recent_client,
        ),
        pytest.param(
            "GetSubmission",
            (200, {"status": "ERROR", "errorDescription": "Bad id"}),
            None,
            "42: Bad id",
            marks=requires_recent_client,
        ),
    ],
)
def test_api_error_is_reported_and_not_retried(
    kaggle, method, response, expected_status, expected_text
):
    kaggle.responses[method] = [response]
    error = kaggle.run_expecting_error(KaggleApiError, SUBMIT_COMMAND)
    assert error.status == expected_status
    assert expected_text in str(error)
    assert len(kaggle.requests.get("CreateSubmission", [])) <= 1


@pytest.mark.parametrize("response", [(200, {}), (502, b"<html>")], ids=["no-team", "error"])
def test_unknown_quota_does_not_prevent_upload(kaggle, response):
    kaggle.responses["GetSubmissionLimits"] = [response]
    assert "Public score" in kaggle.run_command(SUBMIT_COMMAND)


def test_request_without_response_times_out_and_is_not_retried(kaggle, short_timeout):
    kaggle.responses["CreateSubmission"] = [NO_RESPONSE]
    error = kaggle.run_expecting_error(KaggleApiError, SUBMIT_COMMAND)
    assert "stalled while uploading" in str(error)
    assert len(kaggle.requests["CreateSubmission"]) == 1


def test_slow_upload_may_take_longer_than_timeout(kaggle, short_timeout):
    """The file fits in Linux's send buffer, so counting reads from the file would not pass."""
    byte_count = 90 * BLOCK_BYTES
    kaggle.read_delay_seconds = 0.03
    start_time = time.monotonic()
    upload_bytes(byte_count)
    assert time.monotonic() - start_time > 2.5 * SHORT_TIMEOUT_SECONDS
    assert [len(body) for body in kaggle.requests["upload"]] == [byte_count]
    assert len(kaggle.requests["CreateSubmission"]) == 1


@pytest.mark.parametrize("byte_count", [100, 2**24], ids=["within-buffers", "beyond-buffers"])
def test_upload_times_out_when_server_stops_reading(kaggle, short_timeout, byte_count):
    kaggle.read_delay_seconds = 60
    original_send = http.client.HTTPConnection.send
    with pytest.raises(KaggleApiError, match=r"stalled while uploading.* 1 s"):
        upload_bytes(byte_count)
    assert "CreateSubmission" not in kaggle.requests
    assert http.client.HTTPConnection.send is original_send


def assert_local_error(kaggle, expected_text):
    """Check that `submit` fails with `expected_text`, and does not report a connection error."""
    error = kaggle.run_expecting_error(KaggleApiError, SUBMIT_COMMAND)
    assert error.status is None
    assert expected_text in str(error)
    assert "connection" not in str(error)


def test_missing_client_method_is_reported_as_local_error(kaggle, api_class, monkeypatch):
    monkeypatch.delattr(api_class, "competition_submit")
    assert_local_error(kaggle, "too old")


def test_full_disk_is_reported_as_local_error(kaggle, api_class, monkeypatch):
    def raise_disk_full(*args, **kwargs):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(api_class, "competition_submit", raise_disk_full)
    assert_local_error(kaggle, "No space left")


def test_client_import_error_is_reported_as_local_error(kaggle, api_class, monkeypatch):
    monkeypatch.setitem(sys.modules, api_class.__module__, None)
    assert_local_error(kaggle, "cannot be imported")


def test_client_version_of_hosted_notebooks_gets_score(kaggle, api_class, monkeypatch):
    for method_name in ("competition_get_submission_limits", "get_submission"):
        monkeypatch.delattr(api_class, method_name, raising=False)
    assert "Public score: 0.9 " in kaggle.run_command(SUBMIT_COMMAND)


def test_predictions_for_resized_image_files_are_uploaded(kaggle):
    Path("data/raw/test.csv").unlink()
    Path("data/raw/test").mkdir()
    images, _ = load_digits()
    for index, pixels in enumerate(images[900:904]):
        pil_image = Image.fromarray(pixels.reshape(28, 28)).resize((56, 56))
        pil_image.save(f"data/raw/test/{index}.png")
    run_cli("predict")
    kaggle.run_command(SUBMIT_COMMAND)
    assert kaggle.requests["upload"] == [SUBMISSION_PATH.read_bytes()]


def test_competition_is_required_for_unknown_data(kaggle):
    assert kaggle.run_expecting_error(ConfigError, "submit").parameter == "--competition"
    assert not kaggle.requests


def test_digit_recognizer_is_inferred_from_its_data(kaggle):
    pixels, labels = load_digits()
    pixels = np.resize(pixels, (70_000, 784))
    labels = np.resize(labels, 70_000)
    mnist.write_csv(Path("data/raw/train.csv"), pixels[:42_000], labels[:42_000])
    mnist.write_csv(Path("data/raw/test.csv"), pixels[42_000:], labels[42_000:])
    rows = [[image_id, 7] for image_id in range(1, 28_001)]
    write_csv("other.csv", [["ImageId", "Label"], *rows])
    kaggle.run_command("submit other.csv")
    assert b"digit-recognizer" in kaggle.requests["CreateSubmission"][0]


def test_missing_credentials_are_reported_before_any_request(kaggle, monkeypatch):
    monkeypatch.delenv("KAGGLE_KEY")
    output = kaggle.run_in_subprocess(SUBMIT_COMMAND, expect_error=True)
    assert "No valid Kaggle credentials" in output
    assert not kaggle.requests


def test_history_reads_every_page(kaggle):
    submissions = [
        {"ref": ref, "publicScore": f"0.9{ref:02}", "status": "COMPLETE"} for ref in range(1, 24)
    ]
    pages = submissions[:20], submissions[20:]
    kaggle.responses["ListSubmissions"] = [(200, {"submissions": page}) for page in pages]
    output = kaggle.run_command(f"{SUBMIT_COMMAND} --history")
    for submission in submissions:
        assert submission["publicScore"] in output
    assert list(kaggle.requests) == ["ListSubmissions"]


def test_renamed_submission_with_leak_is_not_uploaded(kaggle):
    write_csv("data/raw/test.csv", create_digit_rows(800, 1000))
    run_cli("predict")
    shutil.copy(SUBMISSION_PATH, "renamed.csv")
    error = kaggle.run_expecting_error(SubmissionError, f"{SUBMIT_COMMAND} renamed.csv")
    assert "100 of its 200" in str(error)
    assert not kaggle.requests


def test_invalid_submission_is_not_uploaded(kaggle):
    write_csv("invalid.csv", [["ImageId", "Label"], [1, 7]])
    error = kaggle.run_expecting_error(SubmissionError, f"{SUBMIT_COMMAND} invalid.csv")
    assert "expected 200 rows" in str(error)
    assert not kaggle.requests


def test_few_duplicates_of_training_images_are_not_a_leak(kaggle):
    write_csv("data/raw/test.csv", create_digit_rows(897, 1097))
    run_cli("predict")
    assert "Public score" in kaggle.run_command(SUBMIT_COMMAND)
