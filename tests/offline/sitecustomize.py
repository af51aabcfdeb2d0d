"""Blocks connections to, and lookups of, any host but loopback in the tests' Python processes."""

import sys

ALLOWED_HOSTS = ("127.0.0.1", "::1", "localhost", "", None)


def block_remote_hosts(event, arguments):
    if event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = arguments[0]
    else:
        return
    if host not in ALLOWED_HOSTS:
        raise ConnectionRefusedError(f"Network access is blocked in tests: host={host!r}.")


sys.addaudithook(block_remote_hosts)
