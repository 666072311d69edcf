"""Explaining takes linear time. A quadratic step would take minutes on these and exceed the CPU limit."""

import resource

import pytest

from tests.support import run_command

SIZE_BYTES = 200_000
CPU_LIMIT_SECONDS = 60
HEADERS = b"From: a@example.org\nReceived: by mx.example.org\nSubject: cash\n"
PATTERNS = [b"cash ", b"cash. ", b"cash\n", b">", b" \n", "现金".encode(), "\u202ehsac ".encode()]
MESSAGES = {
    "text": HEADERS + b"\n" + b"".join(pattern * (SIZE_BYTES // 4 // len(pattern)) for pattern in PATTERNS),
    "links": HEADERS
    + b"Content-Type: text/html\n\n"
    + b"".join(b'<a href="http://s%d.example/">cash</a> ' % index for index in range(SIZE_BYTES // 20)),
    "headers": b"Received: from a.example ([192.0.2.1])\nCc: (a, b@c\n" * (SIZE_BYTES // 20)
    + HEADERS
    + b"\ncash",
}


def limit_cpu_time():
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_LIMIT_SECONDS, CPU_LIMIT_SECONDS))


@pytest.mark.parametrize("name", MESSAGES)
def test_long_message_is_explained_in_linear_time(name, small_model, tmp_path):
    options = ["--words", "--without", "cash cash", "--html", tmp_path / "page", "--model", small_model.path]
    assert (
        b"Verdict:"
        in run_command("explain", *options, stdin=MESSAGES[name], preexec_fn=limit_cpu_time).stdout
    )
