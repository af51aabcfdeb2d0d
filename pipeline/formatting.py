"""Formatting values for messages."""

import re
import sys
from collections.abc import Iterable, Sequence

CONTROL_CHARACTER_PATTERN = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


def escape_text(value: object) -> str:
    """Escape control characters other than newlines, and characters that stdout cannot encode."""
    escaped = CONTROL_CHARACTER_PATTERN.sub(lambda match: repr(match[0])[1:-1], str(value))
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    return escaped.encode(encoding, "backslashreplace").decode(encoding)


def format_count(count: int, noun: str) -> str:
    """Format a count with its noun, such as `1 row` or `1,200 rows`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_duration(seconds: float) -> str:
    """Format a duration in seconds, or in minutes from 100 seconds on."""
    return f"{seconds:.0f} s" if seconds < 100 else f"{seconds / 60:.1f} min"


def format_list(items: Iterable[object], max_count: int = 4) -> str:
    """Join the first `max_count` items with commas, and append the number of omitted ones."""
    texts = [str(item) for item in items]
    joined = ", ".join(texts[:max_count])
    omitted_count = len(texts) - max_count
    return f"{joined} and {omitted_count:,} more" if omitted_count > 0 else joined


def format_shape(shape: Sequence[int]) -> str:
    """Format a shape such as `28x28x1`."""
    return "x".join(map(str, shape))
