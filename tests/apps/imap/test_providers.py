"""What particular providers require, simulated with Dovecot, the proxy and a token service on loopback."""

import json
import re
import shlex
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs

import pytest

from harness.dovecot import HOST, run_dovecot
from tests.apps.imap.messages import build_message
from tests.support import skip_unless_ci

OAUTH2_HELPER = Path("/opt/mutt/usr/share/doc/mutt/examples/mutt_oauth2.py")
MESSAGE_LIMIT = 25


class TokenHandler(BaseHTTPRequestHandler):
    """Issues access tokens, and tells Dovecot that only the newest is active."""

    def do_POST(self):
        form = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())
        grants = self.server.grants
        if self.path == "/introspect":
            response = {"active": form["token"] == [f"token{len(grants)}"], "email": self.server.user_name}
        else:
            grants += form["grant_type"]
            response = {"access_token": f"token{len(grants)}", "expires_in": 3600, "refresh_token": "secret"}
        body = json.dumps(response).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def token_service():
    with ThreadingHTTPServer((HOST, 0), TokenHandler) as service:
        service.grants, service.url = [], f"http://{HOST}:{service.server_address[1]}"
        threading.Thread(target=service.serve_forever, args=[0.01], daemon=True).start()
        yield service
        service.shutdown()


@pytest.mark.usefixtures("get_server")
@pytest.mark.parametrize("registration", ["microsoft", "google"])
def test_oauth2_recipe_refreshes_expired_token(token_service, run_imap, tmp_path, registration):
    def configure_introspection(server):
        (server.root / "oauth2").write_text(
            f"introspection_url = {token_service.url}/introspect\nintrospection_mode = post\n"
            "username_attribute = email\nactive_attribute = active\nactive_value = true\n"
        )
        return f"passdb {{\ndriver = oauth2\nmechanisms = xoauth2\nargs = {server.root}/oauth2\n}}\n"

    if not OAUTH2_HELPER.exists():
        skip_unless_ci("mutt_oauth2.py")
    script = re.sub(r"https://[\w.-]+", token_service.url, OAUTH2_HELPER.read_text())
    (tmp_path / "helper.py").write_text(re.sub(r"(?m)^(\w+_PIPE) = .*", r"\1 = ['cat']", script))
    command = [sys.executable, str(tmp_path / "helper.py"), str(tmp_path / "tokens")]
    with run_dovecot(configure=configure_introspection) as server:
        user = server.create_user()
        token_service.user_name = user.name
        answers = f"{registration}\nauthcode\n{user.name}\ncode\n"
        subprocess.run([*command, "--authorize"], input=answers, text=True, check=True)
        options = ["--host", HOST, "--port", server.port, "--user", user.name, "--cafile", server.cafile]
        assert "First run" in run_imap(*options, "--oauth2", "--password-command", shlex.join(command))
        tokens = json.loads((tmp_path / "tokens").read_text())
        (tmp_path / "tokens").write_text(json.dumps(tokens | {"access_token_expiration": "2020-01-01"}))
        assert run_imap() == "Nothing new.\n"
        assert token_service.grants == ["authorization_code", "refresh_token"]
        assert "rejected the token" in run_imap("--password-command", "echo token1", status=1)


@pytest.mark.usefixtures("get_server")
def test_proton_bridge_recipe_trusts_self_signed_certificate(run_imap):
    def configure_certificate(server):
        command = "openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem"
        options = f"-subj /CN={HOST} -addext subjectAltName=IP:{HOST}"
        subprocess.run(f"{command} {options}".split(), cwd=server.root, check=True, capture_output=True)
        server.cafile = server.root / "cert.pem"
        return ""

    with run_dovecot(configure=configure_certificate) as server:
        user = server.create_user(["Spam", "Archive", "Folders/Work"])
        options = ["--host", HOST, "--port", server.starttls_port, "--starttls", "--user", user.name]
        assert "First run: Spam is spam" in run_imap(*options, "--cafile", server.cafile)


@pytest.mark.parametrize(
    ("capabilities", "options", "expected_error"),
    [
        (b" AUTH=XOAUTH2 LOGINDISABLED", ["--watch"], "add --oauth2"),
        (b" AUTH=PLAIN AUTH=XOAUTH2 LOGINDISABLED", [], "add --oauth2"),
        (b" LOGINDISABLED", [], "disabled passwords"),
        (b" AUTH=PLAIN", ["--oauth2"], "does not offer OAuth2"),
    ],
)
def test_secret_is_not_sent_where_it_is_disabled(
    empty_user, run_imap, proxy, capabilities, options, expected_error
):
    proxy.rewrite_response = lambda data: re.sub(rb"( AUTH=\w+)+", capabilities, data)
    output = run_imap(*empty_user.login_options, *options, status=1)
    assert expected_error in output and "app password" not in output
    assert set(proxy.commands) <= {"CAPABILITY"}


@pytest.mark.parametrize("is_rejected", [False, True])
def test_id_precedes_first_selection(empty_user, run_imap, proxy, is_rejected):
    if is_rejected:
        proxy.rewrite_request = lambda line: line.replace(b" ID (", b" UNKNOWN (")
    run_imap(*empty_user.login_options)
    verbs = [command.partition(" ")[0] for command in proxy.commands]
    assert verbs.index("ID") < verbs.index("EXAMINE") and "spamfilter" in proxy.commands[verbs.index("ID")]


def test_commands_stay_within_message_limit(user_with_mail, run_imap, proxy, get_class_counts):
    def limit_response(data):
        data = data.replace(b" IDLE ", b" IDLE MESSAGELIMIT=%d " % MESSAGE_LIMIT)
        return re.sub(rb"(?<=\* SEARCH)( \d+)*?((?: \d+){%d})\r" % MESSAGE_LIMIT, rb"\2\r", data)

    proxy.rewrite_response = limit_response
    run_imap(*user_with_mail.login_options)
    user_with_mail.append_messages("INBOX", *(build_message("spam", f"pitch{index}") for index in range(30)))
    assert "30 spam moved" in run_imap() and get_class_counts() == (70, 70)
    batches = [line.split()[2] for line in proxy.commands if line.startswith(("UID FETCH", "UID MOVE"))]
    assert max(len(batch.split(",")) for batch in batches) == MESSAGE_LIMIT
    ranges = re.findall(r"UID SEARCH UID (\d+):(\d+) \w", "\n".join(proxy.commands))
    assert max(int(high) - int(low) + 1 for low, high in ranges) == MESSAGE_LIMIT
