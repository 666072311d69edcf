"""A `spamfilter serve` process, and clients for it."""

import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

from harness.waiting import wait_until
from spamfilter.apps.spamd.pool import LARGE_MESSAGE_BYTES
from tests.apps.synthetic_mail import build_message
from tests.support import skip_unless_ci

OK_STATUS = b"SPAMD/1.1 0 EX_OK\r\n"
TEMPFAIL_STATUS = b"SPAMD/1.0 75 "
TRAIN_SPAM_HEADERS = "Message-class: spam\r\nSet: local\r\n"
LARGE_MESSAGE = build_message("spam") + b"claim your prize\n" * (LARGE_MESSAGE_BYTES // 10)
FAULT_INJECTOR = [sys.executable, Path(__file__).with_name("fault_injector.py")]


def build_request(verb, raw, headers=""):
    return f"{verb} SPAMC/1.5\r\n{headers}Content-length: {len(raw)}\r\n\r\n".encode() + raw


def read_reply(connection):
    with connection, connection.makefile("rb") as file:
        return file.read()


class Server:
    def __init__(self, program, *options):
        with Path("log").open("wb") as log:
            self.process = subprocess.Popen([*program, "serve", "--model", "model", *options], stderr=log)
        wait_until(lambda: "listening" in self.log or self.process.poll() is not None)

    @property
    def log(self):
        return Path("log").read_text()

    def list_worker_pids(self):
        return Path(f"/proc/{self.process.pid}/task/{self.process.pid}/children").read_text().split()

    def send_bytes(self, data=b""):
        connection = socket.socket(socket.AF_UNIX)
        connection.connect("socket")
        connection.settimeout(90)
        connection.sendall(data)
        return connection

    def send_request(self, *arguments):
        return read_reply(self.send_bytes(build_request(*arguments)))

    def assert_responsive(self):
        assert self.send_request("CHECK", build_message("spam")).startswith(OK_STATUS + b"Spam: True")


def run_spamc(*options, stdin=b"", status=0, address_options=("-U", "socket")):
    if not shutil.which("spamc"):
        skip_unless_ci("spamc")
    command = ["spamc", "-F", os.devnull, "-x", "-s", "9999999", *address_options, *options]
    result = subprocess.run(command, input=stdin, capture_output=True)
    assert result.returncode == status
    return result.stdout
