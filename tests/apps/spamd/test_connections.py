"""The idle timeout, on an event loop with a simulated clock."""

import asyncio
import socket
from contextlib import suppress

import pytest

from spamfilter.apps.spamd.aliases import AliasResolver
from spamfilter.apps.spamd.connections import ConnectionManager
from spamfilter.apps.spamd.handlers import Response
from tests.apps.spamd.support import TEMPFAIL_STATUS, build_request

TIMEOUT_SECONDS = 1
LARGE_REPLY = bytes(2**21)  # many times a socket's buffer


class SimulatedClockLoop(asyncio.SelectorEventLoop):
    elapsed_seconds = 0

    def time(self):
        return self.elapsed_seconds

    async def advance_clock(self, seconds):
        """Add `seconds` to the clock, and run the callbacks that are ready before and after."""
        for step_seconds in (0, seconds):
            self.elapsed_seconds += step_seconds
            for _ in range(20):
                await asyncio.sleep(0)


class StubPool:
    async def dispatch_request(self, request):
        return Response(LARGE_REPLY)

    async def check_readiness(self):
        return True


async def exchange_slowly(pause_seconds):
    """Send the end of a request and read the reply, with `pause_seconds` before each operation."""
    loop = asyncio.get_running_loop()
    manager = ConnectionManager(StubPool(), AliasResolver(None), False, TIMEOUT_SECONDS)
    request, reply = build_request("PROCESS", b"Subject: a\n\nb"), b""
    with socket.socket(socket.AF_UNIX) as listener, socket.socket(socket.AF_UNIX) as client:
        listener.bind("socket")
        listener.listen()
        manager.start_accepting(listener)
        client.connect("socket")
        client.setblocking(False)
        client.sendall(request[:-4])
        for byte in request[-4:]:
            await loop.advance_clock(pause_seconds)
            with suppress(BrokenPipeError):
                client.sendall(bytes([byte]))
        while True:
            await loop.advance_clock(pause_seconds)
            if not (chunk := client.recv(2**20)):
                return reply
            reply += chunk


@pytest.mark.parametrize(
    ("pause_seconds", "expected"),
    [(0.9, LARGE_REPLY), (1.1, TEMPFAIL_STATUS + b"the client was idle for too long\r\n")],
    ids=["slow", "idle"],
)
def test_timeout_limits_idle_time_and_not_total_time(pause_seconds, expected, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert asyncio.run(exchange_slowly(pause_seconds), loop_factory=SimulatedClockLoop) == expected
