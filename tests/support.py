"""Run the installed command, and generate labeled mail."""

import json
import os
import random
import resource
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from spamfilter import Mail

ROOT = Path(__file__).parent.parent
SPAMFILTER = str(Path(sys.executable).with_name("spamfilter"))


def skip_unless_ci(requirement):
    """Skip a test that lacks `requirement`. In CI, which installs every requirement, fail it."""
    if os.environ.get("CI"):
        pytest.fail(f"CI needs {requirement}")
    pytest.skip(f"needs {requirement}")


def run_command(*arguments, stdin=b"", status=0, **options):
    """Run the installed command with `arguments`, and check that it exits with `status`."""
    result = subprocess.run([SPAMFILTER, *map(str, arguments)], input=stdin, capture_output=True, **options)
    assert result.returncode == status, result.stderr.decode()
    assert b"Traceback" not in result.stderr
    return result


def run_json_command(*arguments, **options):
    return [json.loads(line) for line in run_command(*arguments, "--json", **options).stdout.splitlines()]


def build_mails(pairs):
    return [Mail(raw, f"#{number}", label) for number, (label, raw) in enumerate(pairs, 1)]


def generate_messages(count, seed=0):
    """Return `count` (label, raw message) pairs, whose classes overlap in part."""
    rng = random.Random(seed)
    vocabulary = {
        "ham": "meeting agenda patch lunch thanks review notes release schedule draft".split(),
        "spam": "winner cash prize cheap pills offer click urgent lottery bonus".split(),
    }
    common_words = [f"word{index}" for index in range(200)] + vocabulary["ham"] + vocabulary["spam"]
    pairs = []
    for index in range(count):
        label = "spam" if index % 2 else "ham"
        words = rng.sample(vocabulary[label], 5) + rng.sample(common_words, 15)
        rng.shuffle(words)
        headers = f"From: {label}{index % 7}@example.org\nSubject: {words[0]} {seed}-{index}\n"
        pairs.append((label, f"{headers}\n{' '.join(words)}\n".encode()))
    return pairs


def write_mbox(path, messages):
    path.write_bytes(b"".join(b"From - Thu Jan  1 00:00:00 2026\n%s\n" % raw for raw in messages))
    return path


def limit_file_size(size_bytes=0):
    """Simulate a full disk, as a `preexec_fn`: no file can grow past `size_bytes`."""
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size_bytes, size_bytes))
