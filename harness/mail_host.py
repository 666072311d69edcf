"""One of several `spamfilter serve` processes, with a client for it."""

import socket
import subprocess
import sys
from pathlib import Path

from harness.waiting import wait_until

TIMEOUT_SECONDS = 90


class MailHost:
    def __init__(self, directory, *options, **popen_options):
        directory.mkdir(exist_ok=True)
        self.directory = directory
        program = Path(sys.executable).with_name("spamfilter")
        command = [program, "serve", "--socket", directory / "socket", "--allow-tell", *options]
        with (directory / "log").open("wb") as log_file:
            self.process = subprocess.Popen(command, stderr=log_file, **popen_options)

    def wait_until_listening(self):
        wait_until(lambda: "listening" in self.log or self.process.poll() is not None)
        assert self.process.poll() is None, self.log
        return self

    @property
    def log(self):
        return (self.directory / "log").read_text()

    def send_request(self, verb, raw, headers="", user=None):
        headers += f"User: {user}\r\n" if user else ""
        request = f"{verb} SPAMC/1.5\r\n{headers}Content-length: {len(raw)}\r\n\r\n".encode() + raw
        with socket.socket(socket.AF_UNIX) as connection, connection.makefile("rb") as reply:
            connection.settimeout(TIMEOUT_SECONDS)
            connection.connect(str(self.directory / "socket"))
            connection.sendall(request)
            return reply.read()

    def send_tell(self, raw, label, user=None):
        """Train `raw` as `label`. Return True if it is acknowledged, and False if it is deferred."""
        reply = self.send_request("TELL", raw, f"Message-class: {label}\r\nSet: local\r\n", user)
        status = reply.split()[1]
        assert status in (b"0", b"75"), reply
        return status == b"0"

    def stop(self):
        self.process.terminate()
        self.process.wait(TIMEOUT_SECONDS)
