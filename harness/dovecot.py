"""A Dovecot server on loopback with TLS, and an IMAP client that simulates its user. Requires root."""

import os
import shutil
import socket
import ssl
import subprocess
import tempfile
import time
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

from imapclient import IMAPClient

from harness.waiting import wait_until

HOST = "127.0.0.1"
PASSWORD = 'correct "horse" bättery'
EXECUTABLE = shutil.which("dovecot", path=f"{os.environ.get('PATH', '')}:/usr/sbin")

CAPABILITIES_BY_PROFILE = frozendict(
    {"full": "", "no MOVE": "IMAP4rev1 UIDPLUS IDLE", "bare": "IMAP4rev1", "Gmail": "+X-GM-EXT-1"}
)

CONFIG_TEMPLATE = """
base_dir = {root}/run
state_dir = {root}/state
log_path = {root}/log
listen = {host}
protocols = imap
imap_capability = {capabilities}
ssl = required
ssl_cert = <{root}/cert.pem
ssl_key = <{root}/key.pem
auth_mechanisms = plain xoauth2 oauthbearer
auth_failure_delay = 0
auth_username_chars =
mail_location = maildir:~/Maildir
mail_fsync = never
mail_max_userip_connections = 100
first_valid_uid = 1
passdb {{
  driver = passwd-file
  args = username_format=anyone {root}/users
}}
passdb {{
  driver = static
  args = password=app-password
}}
userdb {{
  driver = static
  args = uid=nobody gid=65534 home={root}/homes/%u allow_all_users=yes
}}
namespace inbox {{
  inbox = yes
  separator = /
  mailbox Courrier-rejeté {{
    special_use = \\Junk
  }}
  mailbox Junk {{
    special_use = \\Junk
  }}
  mailbox Everything {{
    special_use = \\All
  }}
  mailbox Trash {{
    special_use = \\Trash
  }}
}}
service anvil {{
  chroot =
  unix_listener anvil-auth-penalty {{
    mode = 0
  }}
}}
service imap-login {{
  chroot =
  service_count = 0
  inet_listener imap {{
    port = {starttls_port}
  }}
  inet_listener imaps {{
    port = {port}
  }}
}}
"""


def is_dovecot_available():
    return bool(EXECUTABLE and shutil.which("openssl") and os.geteuid() == 0)


class Dovecot:
    def __init__(self, root, capabilities):
        self.capabilities = capabilities
        self.root, self.cafile, self.user_count = root, root / "ca.pem", 0
        with socket.create_server((HOST, 0)) as tls_socket, socket.create_server((HOST, 0)) as tcp_socket:
            self.port, self.starttls_port = tls_socket.getsockname()[1], tcp_socket.getsockname()[1]
        create_certificates(root)
        root.chmod(0o755)
        (root / "homes").mkdir()
        shutil.chown(root / "homes", "nobody")
        (root / "users").write_text(f"anyone:{{PLAIN}}{PASSWORD}\n", "utf-8")
        (root / "conf").write_text(CONFIG_TEMPLATE.format(host=HOST, **vars(self)), "utf-8")

    def create_user(self, mailboxes=("Junk", "Archive", "Trash")):
        self.user_count += 1
        return ImapUser(self, f"user{self.user_count}", mailboxes)

    def create_client_context(self):
        context = ssl.create_default_context(cafile=self.cafile)
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        return context

    def run_doveadm(self, *arguments):
        subprocess.run(["doveadm", "-c", self.root / "conf", *map(str, arguments)], check=True)


def create_certificates(directory):
    """Create a server certificate and a private CA in `directory`. The CA has no keyUsage, as is common."""
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
    ca_options = "-subj /CN=authority -keyout ca.key -out ca.pem"
    server_options = "-subj /CN=test -keyout key.pem -out cert.pem -CA ca.pem -CAkey ca.key"
    for options in (ca_options, f"{server_options} -addext subjectAltName=IP:{HOST}"):
        subprocess.run(f"{command} {options}".split(), cwd=directory, check=True, capture_output=True)


@contextmanager
def run_dovecot(profile="full", configure=lambda server: ""):
    """Yield a server with the capabilities of `profile`, and the settings that `configure` returns."""
    # Not under pytest's directory, which only root can enter and whose path is too long for a socket.
    with tempfile.TemporaryDirectory(prefix="dovecot-", ignore_cleanup_errors=True) as directory:
        server = Dovecot(Path(directory), CAPABILITIES_BY_PROFILE[profile])
        with (server.root / "conf").open("a", encoding="utf-8") as config_file:
            config_file.write(configure(server))
        with subprocess.Popen([EXECUTABLE, "-F", "-c", server.root / "conf"]) as process:
            try:
                wait_until(lambda: process.poll() is not None or _is_listening(server.port))
                assert process.poll() is None, f"Dovecot exited with status {process.returncode}"
                yield server
            finally:
                process.terminate()


def _is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


class ImapUser:
    """A user's mail program, which selects messages by a substring of their subject."""

    def __init__(self, server, name, mailboxes):
        self.server, self.name = server, name
        self.maildir = server.root / "homes" / name / "Maildir"
        self.log_in()
        for mailbox in mailboxes:
            self.client.create_folder(mailbox)

    def log_in(self):
        context = self.server.create_client_context()
        self.client = IMAPClient(HOST, self.server.port, ssl_context=context, timeout=60)
        self.client.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.client.plain_login(self.name, PASSWORD)
        self.client.has_capability = lambda _: True  # Dovecot also supports what it does not advertise

    def append_messages(self, mailbox, *messages, flags=(), date=None):
        date = date or datetime.fromtimestamp(time.time(), UTC)  # a test may have patched time.time
        if messages:
            self.client.multiappend(mailbox, [{"msg": raw, "flags": flags, "date": date} for raw in messages])

    def search_subject(self, mailbox, subject):
        self.client.select_folder(mailbox)
        return self.client.search(["SUBJECT", subject, "UNDELETED"])

    def move_messages(self, subject, source, target):
        uids = self.search_subject(source, subject)
        assert uids, f"{subject} is not in {source}"
        self.client.move(uids, target)

    def copy_messages(self, subject, source, target):
        self.client.copy(self.search_subject(source, subject), target)

    def add_flags(self, subject, mailbox, *flags):
        self.client.add_flags(self.search_subject(mailbox, subject), flags)

    def delete_messages(self, subject, mailbox):
        uids = self.search_subject(mailbox, subject)
        self.client.delete_messages(uids)
        self.client.uid_expunge(uids)

    def find_mailboxes(self, subject):
        """Return the mailbox of each message that matches `subject`."""
        return [mailbox for mailbox in self.list_mailboxes() for _ in self.search_subject(mailbox, subject)]

    def list_mailboxes(self):
        return sorted(name for flags, _, name in self.client.list_folders() if b"\\Noselect" not in flags)

    def take_snapshot(self):
        """Return each message's raw text, flags and delivery date, by mailbox."""
        snapshot = {}
        for mailbox in self.list_mailboxes():
            self.client.select_folder(mailbox, readonly=True)
            responses = self.client.fetch(self.client.search(), ["BODY.PEEK[]", "FLAGS", "INTERNALDATE"])
            snapshot[mailbox] = sorted(
                (items[b"BODY[]"], sorted(set(items[b"FLAGS"]) - {b"\\Recent"}), items[b"INTERNALDATE"])
                for items in responses.values()
            )
        return snapshot

    def reset_uids(self, *mailboxes):
        """Give each of `mailboxes` a new UIDVALIDITY and new UIDs, as a restore from a backup does."""
        for mailbox in mailboxes:
            self.client.create_folder("Spare")
            for source, target in ((mailbox, "Spare"), ("Spare", mailbox)):
                self.client.select_folder(source)
                if uids := self.client.search():
                    self.client.move(uids, target)
            uid_validity = self.client.select_folder(mailbox)[b"UIDVALIDITY"] + 1000
            self.client.delete_folder("Spare")
            self.client.logout()
            self.server.run_doveadm(
                "mailbox", "update", "-u", self.name, "--uid-validity", uid_validity, mailbox
            )
            self.log_in()
