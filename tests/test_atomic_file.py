"""Output files on a full disk."""

import subprocess
import sys

import pytest

from tests.support import limit_file_size, run_command

# Development mode also reports the errors of finalizers, and resources that are left open.
WRITE_WITH_EACH_LIMIT = """
import gc, random, resource, signal, sys
from spamfilter.atomic_file import open_output

signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
lines = [random.randbytes(500).hex() for _ in range(2000)]
for line_count, size_bytes in [(1, 0), (1, 100), (100, 9000), (2000, 0), (2000, 5000), (2000, 700_000)]:
    resource.setrlimit(resource.RLIMIT_FSIZE, (size_bytes, resource.RLIM_INFINITY))
    try:
        with open_output(sys.argv[1]) as file:
            file.writelines(lines[:line_count])
    except OSError as error:
        print(error.filename, error.strerror)
    file = None
    gc.collect()
"""


@pytest.mark.parametrize("suffix", ["", ".gz", ".zst"])
@pytest.mark.parametrize("is_device", [False, True])
def test_write_error_is_raised_once_and_names_the_file(suffix, is_device, tmp_path):
    path = tmp_path / f"output{suffix}"
    path.symlink_to("/dev/full") if is_device else path.write_text("previous")
    command = [sys.executable, "-X", "dev", "-c", WRITE_WITH_EACH_LIMIT, path]
    result = subprocess.run(command, capture_output=True, text=True)
    expected_line = f"{path} {'No space left on device' if is_device else 'File too large'}"
    assert (result.stderr, result.stdout.splitlines()) == ("", [expected_line] * 6)
    assert list(tmp_path.iterdir()) == [path]
    assert is_device or path.read_text() == "previous"


def test_export_on_full_disk_prints_one_line(small_model, tmp_path):
    path = tmp_path / "x.jsonl.gz"
    result = run_command("export", path, "--model", small_model.path, preexec_fn=limit_file_size, status=1)
    assert result.stderr.decode() == f"spamfilter: {path}: File too large\n"
