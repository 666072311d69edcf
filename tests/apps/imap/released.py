"""Install the account files that a released version wrote, in format-N/."""

import json
import shutil
from pathlib import Path

from harness.dovecot import HOST
from spamfilter.apps.imap.account import Account, AccountSettings


def get_fixture_directory(format_version):
    return Path(__file__).with_name(f"format-{format_version}")


def install_account(user, format_version):
    """Copy the files for `user`, changing only the login and the UIDVALIDITY values. Return the directory."""
    directory = Account(AccountSettings(HOST, user.name)).directory
    shutil.copytree(get_fixture_directory(format_version), directory)
    settings_path, state_path = directory / "settings.json", directory / "memory.json"
    login = {"user": user.name, "port": user.server.port, "cafile": str(user.server.cafile)}
    settings_path.write_text(json.dumps(json.loads(settings_path.read_bytes()) | login))
    state = json.loads(state_path.read_bytes())
    for name, mailbox in state["folders"].items():
        mailbox["validity"] = user.client.select_folder(name)[b"UIDVALIDITY"]
    for move in state["journal"]:
        move[2] = state["folders"][move[1]]["validity"]
    state_path.write_text(json.dumps(state))
    return directory
