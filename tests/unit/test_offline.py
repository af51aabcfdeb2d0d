"""The audit hook that blocks the network. These tests only raise audit events: no socket opens."""

import sys
from pathlib import Path

import pytest
from support import run_shell

LOOKUP_EVENT_PROGRAM = """
import sys

try:
    sys.audit("socket.getaddrinfo", "example.invalid", 443, 0, 0, 0)
except ConnectionRefusedError as error:
    print(error)
"""


def test_a_connection_event_is_blocked_in_the_test_process():
    with pytest.raises(ConnectionRefusedError):
        sys.audit("socket.connect", None, ("192.0.2.1", 443))


def test_a_lookup_event_is_blocked_in_a_subprocess():
    Path("lookup_event.py").write_text(LOOKUP_EVENT_PROGRAM)
    assert "host='example.invalid'" in run_shell("python lookup_event.py")
