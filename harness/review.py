"""Run `spamfilter review`, and a Chromium that can reach nothing but loopback."""

import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

lazy from playwright.sync_api import sync_playwright

CHROMIUM = shutil.which("chromium")
CHROMIUM_ARGUMENTS = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@contextmanager
def run_chromium():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=CHROMIUM_ARGUMENTS)


@contextmanager
def run_review(*arguments):
    """Yield the process of `spamfilter review` with `arguments`, and the URL that it prints."""
    command = [Path(sys.executable).with_name("spamfilter"), "review", "--no-browser", *map(str, arguments)]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = process.stdout.readline().strip()
            assert url, f"the command exited with status {process.wait()}"
            yield process, url
        finally:
            process.terminate()
