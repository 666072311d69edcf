"""The command and its access control, over a real socket."""

import signal
import socket
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest
from werkzeug import Response
from werkzeug.test import Client

from harness.review import run_review
from spamfilter.apps.review.security import AccessGuard
from tests.apps.review.support import build_newsletter
from tests.support import run_command, write_mbox


@pytest.fixture(scope="module")
def url():
    with run_review("--model", "demo") as (_, url):
        yield urlsplit(url)


def send_request(url, path, method="GET", **headers):
    with closing(HTTPConnection(url.hostname, url.port)) as connection:
        connection.request(method, path, b"cash" if method == "POST" else None, headers)
        response = connection.getresponse()
        return response.status, response.headers, response.read().decode()


def test_page_is_on_loopback_with_a_strict_policy(url):
    status, headers, _ = send_request(url, url.path)
    assert (url.hostname, status, headers["Cache-Control"]) == ("127.0.0.1", 200, "no-store")
    policy = dict(rule.strip().split(" ", 1) for rule in headers["Content-Security-Policy"].split(";"))
    assert policy["default-src"] == policy["frame-ancestors"] == "'none'"
    assert policy["script-src"] == policy["connect-src"] == policy["img-src"] == "'self'"


def test_every_path_needs_the_token(url):
    for path in ("/", "/words", "/static/review.js", "/api/next", url.path[:-2] + "/", "/%C3%A9/"):
        assert send_request(url, path)[0] == 403


def test_foreign_host_header_is_rejected(url):
    for host in ("rebound.test", f"127.0.0.1.rebound.test:{url.port}"):
        assert send_request(url, url.path, Host=host)[0] == 403
    assert send_request(url, url.path, Host="localhost:8000")[0] == 200


def test_post_needs_the_origin_of_the_page(url):
    path = url.path + "api/text"
    assert send_request(url, path, "POST", Origin=f"http://{url.netloc}")[0] == 200
    assert send_request(url, path, "POST")[0] == 403
    for origin in ("null", "http://other.test", f"http://127.0.0.1:{url.port + 1}"):
        assert send_request(url, path, "POST", Origin=origin)[0] == 403
        assert send_request(url, path, Origin=origin)[0] == 403


def test_launch_token_works_once():
    guard = AccessGuard(Response("page"))
    client, path = Client(guard), f"/{guard.create_launch_token()}/"
    assert client.get(path).location == f"/{guard.token}/"
    assert client.get(path).status_code == 403


def test_command_reviews_sources_and_stops_on_interrupt(small_model, tmp_path, url):
    mailbox = write_mbox(tmp_path / "new.mbox", [build_newsletter(name).raw for name in ("spring", "autumn")])
    with run_review(mailbox, "--model", small_model.path) as (process, new_url):
        new_url = urlsplit(new_url)
        assert new_url.path != url.path
        assert "new.mbox" in send_request(new_url, new_url.path)[2]
        assert "new.mbox#1" in send_request(new_url, new_url.path + "api/next")[2]
        process.send_signal(signal.SIGINT)
        assert process.wait() == 0


def test_command_reports_bad_arguments(tmp_path):
    assert b"no model" in run_command("review", "--model", tmp_path / "missing", status=1).stderr
    assert b"no such file" in run_command("review", tmp_path / "missing", "--model", "demo", status=1).stderr
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        assert b"--port" in run_command("review", "--model", "demo", "--port", port, status=1).stderr
