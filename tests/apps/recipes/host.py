"""A temporary mail host in Linux namespaces, on which tests run docs/recipes.md verbatim."""

import os
import re
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from email import message_from_bytes
from pathlib import Path

import numpy

from harness.waiting import wait_until
from tests.apps.synthetic_mail import build_training_mails
from tests.support import ROOT, skip_unless_ci

PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
NAMESPACES = ["--mount", "--net", "--uts", "--ipc", "--pid"]
PROGRAMS = "bogofilter procmail maildrop postfix spamc spamass-milter dovecot sievec".split()
PROGRAMS += ["openssl", "ip", "systemd-analyze"]
FILES = ["/usr/lib/dovecot/imap", "/opt/exim4/usr/sbin/exim4", "/opt/dovecot-2.4/usr/sbin/dovecot"]
MAILDIR = "/home/alice/Maildir"
MAILBOX_DIRECTORIES = {"INBOX": MAILDIR} | {
    name: f"{MAILDIR}/.{name}" for name in ("Junk", "Trash", "Gesendet", "Rubbish")
}


def load_recipes():
    """Return the fenced code blocks under each heading."""
    sections = re.split(r"^## (.+)\n", (ROOT / "docs/recipes.md").read_text(), flags=re.M)[1:]
    blocks = [re.findall(r"^```\w*\n(.*?)^```", text, re.M | re.S) for text in sections[1::2]]
    return {
        name: section_blocks
        for name, section_blocks in zip(sections[::2], blocks, strict=True)
        if section_blocks
    }


@contextmanager
def boot_host(dovecot_version):
    if missing_programs := [name for name in PROGRAMS + FILES if not shutil.which(name, path=PATH)]:
        skip_unless_ci(f"{', '.join(missing_programs)}, which .ci/mail-software installs")
    if os.geteuid() or subprocess.run(["unshare", *NAMESPACES, "true"], capture_output=True).returncode:
        skip_unless_ci("root, with permission to create namespaces")
    prefix = Path(sys.base_prefix).resolve()
    python_paths = [
        prefix,
        Path(sys.executable).resolve().relative_to(prefix),
        Path(numpy.__file__).parents[1],
    ]
    boot_command = ["bash", Path(__file__).with_name("boot"), *python_paths, ROOT.resolve(), dovecot_version]
    command = ["unshare", *NAMESPACES, "--fork", "--kill-child", "--mount-proc", *boot_command]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env={"PATH": PATH}, cwd="/", **pipes) as init_process:
        assert init_process.stdout.readline() == b"ready\n"
        host = Host(init_process.pid, dovecot_version)
        yield host
        print(host.run_script("find /var/log -type f | xargs tail -n 30"))  # shown if the test failed


class Host:
    def __init__(self, pid, dovecot_version):
        self.pid, self.dovecot_version = pid, dovecot_version

    def resolve_path(self, name):
        return Path(f"/proc/{self.pid}/root{name}")

    def run_script(self, script, stdin=b"", user="root", status=0):
        nsenter_command = [
            "nsenter",
            f"--target={self.pid}",
            *NAMESPACES[:-1],
            f"--pid=/proc/{self.pid}/ns/pid_for_children",
        ]
        setpriv_command = ["setpriv", "--reuid", user, "--regid", user, "--init-groups"]
        env = {"PATH": PATH, "HOME": f"/home/{user}", "USER": user, "LOGNAME": user}
        command = [*nsenter_command, *setpriv_command, "bash", "-e", "-o", "pipefail", "-c", script]
        result = subprocess.run(command, input=stdin, env=env, capture_output=True, timeout=180, umask=0o022)
        assert result.returncode == status, f"{script}: {result.returncode}\n{result.stderr.decode()}"
        return result.stdout.decode(errors="replace") + result.stderr.decode(errors="replace")

    def apply_recipes(self, *names, user="root"):
        for block in (block for name in names for block in load_recipes()[name]):
            if "# for Dovecot" in block and f"# for Dovecot {self.dovecot_version}" not in block:
                continue
            if not (path_comment := re.match(r"(?:#!.*\n)?# ([~/]\S+)\n", block)):
                self.run_script(block, user=user)
            elif path_comment[1].startswith("~"):
                self.run_script(f"umask 077; cat >{path_comment[1]}", block.encode(), user="alice")
            else:
                self.run_script(f"install -D -m 644 /dev/stdin {path_comment[1]}", block.encode())

    def store_message(self, mailbox, name, raw, age_days=30):
        path = self.resolve_path(f"{MAILBOX_DIRECTORIES[mailbox]}/cur/{name}")
        path.write_bytes(raw)
        owner = path.parent.stat()
        os.chown(path, owner.st_uid, owner.st_gid)
        path.chmod(0o600)
        os.utime(path, (time.time() - age_days * 86400,) * 2)

    def store_training_mail(self):
        for index, mail in enumerate(build_training_mails()):
            self.store_message("Junk" if mail.label == "spam" else "INBOX", f"{index}.old:2,S", mail.raw)

    def list_new_messages(self):
        """Return the mailbox and path of each new message."""
        return [
            (name, path)
            for name, directory in MAILBOX_DIRECTORIES.items()
            for path in self.resolve_path(directory).glob("new/*")
        ]

    def pop_new_message(self):
        """Wait for one new message, and remove it from its mailbox."""
        [(mailbox, path)] = wait_until(self.list_new_messages)
        message = message_from_bytes(path.read_bytes())
        path.unlink()
        return mailbox, message
