"""Authentication, TLS and the stored settings."""

import os
import pty
import shlex
import socket
import ssl
import stat
import subprocess

import pytest

from harness.dovecot import HOST, PASSWORD, create_certificates
from tests.apps.imap.messages import build_message
from tests.support import SPAMFILTER


@pytest.fixture
def password_command(tmp_path, run_imap, monkeypatch):
    """Return a command that prints the password, and remove the password from the environment."""
    monkeypatch.delenv("SPAMFILTER_IMAP_PASSWORD")
    (tmp_path / "secret").write_text(f"{PASSWORD}\nnotes\n", "utf-8")
    return f"cat {tmp_path / 'secret'}"


def assert_private(home):
    for path in home.glob("**/spamfilter/**/*"):
        assert stat.S_IMODE(path.stat().st_mode) & 0o077 == 0
        assert path.is_dir() or b"horse" not in path.read_bytes()


@pytest.mark.parametrize("options", [[], ["--oauth2"]])
def test_settings_are_saved_without_password(
    empty_user, run_imap, password_command, isolated_home, proxy, options
):
    assert "horse" not in run_imap(
        *empty_user.login_options, "--password-command", password_command, *options
    )
    proxy.commands.clear()
    assert run_imap() == "Nothing new.\n"
    assert f"AUTHENTICATE {'XOAUTH2' if options else 'PLAIN'}" in proxy.commands
    assert_private(isolated_home)


@pytest.mark.parametrize(
    ("missing_mechanism", "options", "expected_verb"),
    [(b"PLAIN", [], "LOGIN"), (b"XOAUTH2", ["--oauth2"], "OAUTHBEARER")],
)
def test_login_uses_advertised_mechanism(
    empty_user, run_imap, proxy, missing_mechanism, options, expected_verb
):
    proxy.rewrite_response = lambda data: data.replace(b" AUTH=" + missing_mechanism, b"")
    assert "First run" in run_imap(
        *empty_user.login_options, "--password-command", "echo app-password", *options
    )
    assert any(expected_verb in line for line in proxy.commands)


def test_command_containing_password_is_not_saved(empty_user, run_imap, password_command, isolated_home):
    assert "not saved" in run_imap(
        *empty_user.login_options, "--password-command", f"echo {shlex.quote(PASSWORD)}"
    )
    assert_private(isolated_home)
    assert "there is no password" in run_imap(status=1)


def test_password_prompt_does_not_echo(empty_user):
    master_fd, slave_fd = pty.openpty()
    arguments = [SPAMFILTER, "imap", *map(str, empty_user.login_options)]
    with subprocess.Popen(
        arguments, stdin=slave_fd, stdout=slave_fd, stderr=slave_fd, start_new_session=True
    ) as process:
        assert b"Password for" in os.read(master_fd, 1000)
        os.write(master_fd, f"{PASSWORD}\n".encode())
        assert process.wait(60) == 0
    assert b"horse" not in os.read(master_fd, 10000)
    os.close(master_fd)
    os.close(slave_fd)


def test_starttls_verifies_certificate(empty_user, run_imap):
    login_options = ["--host", HOST, "--user", empty_user.name, "--port", empty_user.server.starttls_port]
    assert "try --starttls" in run_imap(*login_options, status=1)
    assert "not trusted" in run_imap(*login_options, "--starttls", status=1)
    assert "First run" in run_imap(*login_options, "--starttls", "--cafile", empty_user.server.cafile)


def test_invalid_setting_gives_one_line_error_and_is_not_saved(
    empty_user, run_imap, tmp_path, find_account_files
):
    create_certificates(tmp_path)
    with socket.socket() as closed_socket:
        closed_socket.bind((HOST, 0))
        options_by_error = {
            "rejected the password": ["--password-command", "echo wrong"],
            "failed with status 3": ["--password-command", "exit 3"],
            "ca.pem signed it": ["--cafile", tmp_path / "ca.pem"],
            "not trusted (Hostname mismatch": ["--host", "localhost"],
            "no certificate in PEM": ["--cafile", __file__],
            "No such file": ["--cafile", tmp_path / "none"],
            "cannot connect": ["--port", closed_socket.getsockname()[1], "--watch"],
            "no folder Spma; the account has Archive, INBOX, Junk, Trash": ["--junk-folder", "Spma"],
            "cannot be both": ["--ham-folder", "junk"],
            "no model yet": ["--explain", "anything"],
        }
        for expected_error, options in options_by_error.items():
            output = run_imap(*empty_user.login_options, *options, status=1)
            assert expected_error in output and output.count("\n") == 1
    assert "name the account" in run_imap(status=2)
    assert "name the account" in run_imap(*empty_user.login_options, "--user", " ", status=2)
    assert "name a file" in run_imap(*empty_user.login_options, "--model", ":memory:", status=2)
    assert "demonstration" in run_imap(*empty_user.login_options, "--model", "demo", status=2)
    assert not find_account_files("*")


def test_junk_is_required_and_found_by_attribute(user_with_mail, run_imap):
    user_with_mail.client.rename_folder("Junk", "Kept aside")
    assert "--junk-folder" in run_imap(*user_with_mail.login_options, status=1)
    user_with_mail.client.rename_folder("Kept aside", "Courrier-rejeté")
    user_with_mail.client.create_folder("Spam")
    user_with_mail.client.rename_folder("Archive", "Gardé")
    run_imap(*user_with_mail.login_options, "--ham-folder", "gardé")
    user_with_mail.append_messages("INBOX", build_message("spam", "pitch"))
    run_imap()
    assert user_with_mail.find_mailboxes("pitch") == ["Courrier-rejeté"]


def test_private_ca_without_extensions_is_trusted(empty_user, run_imap, monkeypatch):
    def create_strict_context(**options):
        context = create_default_context(**options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    create_default_context, address = ssl.create_default_context, (HOST, empty_user.server.port)
    with socket.create_connection(address) as tcp_socket, pytest.raises(ssl.SSLCertVerificationError):
        create_strict_context(cafile=empty_user.server.cafile).wrap_socket(tcp_socket, server_hostname=HOST)
    monkeypatch.setattr(ssl, "create_default_context", create_strict_context)
    assert "First run" in run_imap(*empty_user.login_options, "--port", empty_user.server.port)


@pytest.mark.parametrize("name", ["memory.json", "settings.json"])
def test_corrupt_file_is_reported_and_unmodified(user, run_imap, find_account_files, name):
    [path] = find_account_files(name)
    path.write_text('{"fol')
    assert f"{path} is corrupt" in run_imap(status=1)
    assert path.read_text() == '{"fol'
