"""Get the password or access token. It is never written to disk."""

import os
import re
import subprocess
import sys
from contextlib import suppress
from getpass import getpass

from spamfilter.apps.imap.account import AccountSettings
from spamfilter.apps.imap.errors import ImapError

PASSWORD_VARIABLE = "SPAMFILTER_IMAP_PASSWORD"


def get_password(settings: AccountSettings) -> str:
    """Return the password from `settings.password_command`, else the environment, else a prompt."""
    command = settings.password_command
    password = _run_password_command(command) if command else os.getenv(PASSWORD_VARIABLE)
    if not password and sys.stdin.isatty():
        with suppress(EOFError):
            password = getpass(f"Password for {settings.name}: ")
    if not password:
        raise ImapError(f"there is no password; give --password-command, or set ${PASSWORD_VARIABLE}")
    if re.search("[\0-\x1f\ud800-\udfff]", password):
        raise ImapError(f"the password for {settings.name} has a control character, or is not UTF-8")
    return password


def contains_password(command: str, password: str) -> bool:
    """Return whether `command` has `password` as a word, as in `echo 'secret'` but not `cat ~/secret`."""
    return bool(re.search(rf"(?<![\w/.-]){re.escape(password)}(?![\w/.-])", command))


def _run_password_command(command: str) -> str:
    process = subprocess.run(command, shell=True, stdout=subprocess.PIPE, check=False)
    # The errors omit `command`, which may contain the password.
    if process.returncode:
        raise ImapError(f"--password-command failed with status {process.returncode}")
    if not (first_line := process.stdout.partition(b"\n")[0].removesuffix(b"\r")):
        raise ImapError("--password-command printed nothing")
    return first_line.decode(errors="surrogateescape")
