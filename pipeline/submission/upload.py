"""Uploading a submission to Kaggle, and storing its score."""

import itertools
import logging
import time
from functools import partial
from pathlib import Path
from typing import Any

from pipeline import files
from pipeline.errors import SubmissionError
from pipeline.formatting import format_count
from pipeline.submission.kaggle import KaggleApiError, KaggleClient, count_sent_bytes
from pipeline.submission.provenance import Record

# It is a leak if the test images that are also training images exceed both limits.
MAX_DUPLICATE_FRACTION, MAX_DUPLICATE_COUNT = 0.01, 5
SCORING_TIMEOUT_SECONDS = 600
MIN_POLL_INTERVAL_SECONDS, MAX_POLL_INTERVAL_SECONDS = 0.5, 10
HISTORY_PAGE_SIZE = 20

logger = logging.getLogger(__name__)


def check_leak(csv_path: Path, record: Record) -> None:
    """Raise SubmissionError if the test images were trained on, or are not a competition's."""
    test = record.test
    max_duplicate_count = max(MAX_DUPLICATE_COUNT, MAX_DUPLICATE_FRACTION * test.row_count)
    if test.training_image_count > max_duplicate_count:
        raise SubmissionError(
            f"{csv_path} would be a leak: {test.training_image_count:,} of its {test.row_count:,} "
            f"test images are in the training data ({record.train['source']}). "
            "Train on the competition's own train.csv."
        )
    if test.source in ("sample", "mnist"):
        raise SubmissionError(
            f"{csv_path} predicts the test set of data.source {test.source}, not a competition's. "
            "Put the competition's files in data/raw/, or set data.source to kaggle:COMPETITION.",
            "data.source",
        )


def upload_submission(
    csv_path: Path, record: Record | None, competition: str, message: str, score_directory: Path
) -> tuple[str | None, Path]:
    """Upload a file and wait for its score. It is never retried, because that would use quota.

    Args:
        csv_path: A validated submission.
        record: Its provenance, which is stored with the score.
        competition: The competition's name in Kaggle's URLs.
        message: The description that Kaggle shows.
        score_directory: Receives COMPETITION-REF.json.

    Returns:
        The public score, if Kaggle shows one, and the path of that JSON file.

    Raises:
        KaggleApiError: If the quota is used up, or the upload or the scoring fails.
    """
    client = KaggleClient(competition)
    _check_quota(client)
    logger.info("Uploading %s.", csv_path)
    submission_ref = _send_file(client, csv_path, message)
    score_path = score_directory / f"{competition}-{submission_ref}.json"

    def save_status(status: str, public_score: str | None) -> None:
        content = {
            "competition": competition,
            "ref": submission_ref,
            "file": str(csv_path),
            "message": message,
            "status": status,
            "public_score": public_score,
            "record": record.model_dump() if record else None,
        }
        files.write_json(score_path, content)

    save_status("PENDING", None)
    logger.info("Uploaded as submission %s. Waiting for its score.", submission_ref)
    submission = _wait_for_score(client, submission_ref)
    public_score = submission.public_score or None
    save_status(submission.status.name, public_score)
    if submission.status.name == "ERROR":
        reason = submission.error_description
        raise KaggleApiError(f"Kaggle could not score submission {submission_ref}: {reason}")
    return public_score, score_path


def list_submissions(competition: str) -> list[Any]:
    """Return all of the user's submissions to `competition`, as the Kaggle client's objects."""
    client = KaggleClient(competition)
    submissions_by_ref: dict[int, Any] = {}
    for page_number in itertools.count(1):
        request = partial(client.api.competition_submissions, competition, page_number=page_number)
        previous_count = len(submissions_by_ref)
        for submission in client.call_api("listing submissions", request) or []:
            submissions_by_ref.setdefault(submission.ref, submission)
        if len(submissions_by_ref) - previous_count < HISTORY_PAGE_SIZE:
            break
    return list(submissions_by_ref.values())


def _check_quota(client: KaggleClient) -> None:
    """Log the remaining quota. Only a limit that is known to be reached prevents the upload."""
    try:
        limits = client.call_api(
            "requesting the quota",
            lambda: client.api.competition_get_submission_limits(client.name),
        )
    except KaggleApiError:
        return
    if limits.num_allowed_now > 0:
        logger.info("%s left today.", format_count(limits.num_allowed_now, "submission"))
    elif limits.num_today or limits.limited_by_total:  # All are zero for a user without a team.
        period = "total" if limits.limited_by_total else "daily"
        raise KaggleApiError(
            f"The {period} submission limit of {client.name} is reached. Nothing was uploaded."
        )


def _send_file(client: KaggleClient, csv_path: Path, message: str) -> int:
    """Upload the file, and return Kaggle's reference number for the submission."""
    try:
        with count_sent_bytes() as get_sent_byte_count:
            response = client.call_api(
                "uploading",
                lambda: client.api.competition_submit(
                    str(csv_path), message, client.name, quiet=True
                ),
                get_sent_byte_count,
            )
    except KaggleApiError as error:
        if error.status is not None:
            raise
        advice = "Check `pipeline submit --history` before trying again."
        raise KaggleApiError(f"{error} {advice}") from None
    if not response.ref:  # The client reports a failed upload this way, and does not raise.
        raise KaggleApiError(
            f"The upload of {csv_path} failed, and no submission was made. Try again."
        )
    return response.ref


def _wait_for_score(client: KaggleClient, submission_ref: int) -> Any:
    deadline = time.monotonic() + SCORING_TIMEOUT_SECONDS
    interval_seconds = MIN_POLL_INTERVAL_SECONDS
    advice = (
        f"Submission {submission_ref} was uploaded; see its score with `pipeline submit --history`."
    )
    request = partial(_get_submission, client, submission_ref)
    while time.monotonic() < deadline:
        try:
            submission = client.call_api("waiting for the score", request)
            if submission and submission.status.name != "PENDING":
                return submission
        except KaggleApiError as error:
            if error.status != 404:  # 404 means that it is not listed yet.
                raise KaggleApiError(f"{error}\n{advice}", error.status) from None
        time.sleep(interval_seconds)
        interval_seconds = min(2 * interval_seconds, MAX_POLL_INTERVAL_SECONDS)
    raise KaggleApiError(f"Kaggle gave no score within {SCORING_TIMEOUT_SECONDS} s. {advice}")


def _get_submission(client: KaggleClient, submission_ref: int) -> Any:
    if hasattr(client.api, "get_submission"):
        return client.api.get_submission(submission_ref)
    # The client version in Kaggle's and Colab's notebooks can only list the latest submissions.
    submissions = client.api.competition_submissions(client.name) or []
    return next((item for item in submissions if item.ref == submission_ref), None)
