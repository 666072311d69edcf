"""The verbs, users, log and metrics of `spamfilter serve`."""

import getpass
import os
import random
import re
import signal
import socket
import zlib
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

import pytest

from spamfilter import Filter
from spamfilter.paths import get_data_directory
from tests.apps.spamd.support import (
    LARGE_MESSAGE,
    OK_STATUS,
    TEMPFAIL_STATUS,
    TRAIN_SPAM_HEADERS,
    read_reply,
    run_spamc,
)
from tests.apps.synthetic_mail import (
    FORGED_HEADERS,
    build_message,
    build_newsletter,
    build_training_mails,
    train_model,
)
from tests.support import run_command


def test_spamc_gets_reply_to_every_verb(start_server):
    server, spam, ham = start_server(), build_message("spam"), FORGED_HEADERS + build_message("ham")
    for raw in (spam, ham, LARGE_MESSAGE, ham.replace(b"\n", b"\r\n")):
        filtered = run_command("filter", "--model", "model", stdin=raw).stdout
        assert [run_spamc(*options, stdin=raw) for options in ([], ["--headers"])] == [filtered] * 2
        assert server.send_request("PROCESS", zlib.compress(raw), "Compress: zlib\r\n").endswith(filtered)
    assert re.fullmatch(rb"[5-9]\.\d/5\.0\n", run_spamc("-c", stdin=spam, status=1))
    assert run_spamc("-y", stdin=ham).strip() == b"SPAMFILTER_HAM"
    assert b"prior odds" in run_spamc("-R", stdin=ham) and b"prior odds" in run_spamc("-r", stdin=spam)
    assert run_spamc("-r", stdin=ham) == b""
    assert b"SPAMD/1.5 0" in run_spamc("-K")
    assert read_reply(server.send_bytes(b"SKIP SPAMC/1.5\r\n\r\n")) == b""


def test_message_without_content_length_runs_to_eof(start_server):
    connection = start_server().send_bytes(b"HEADERS SPAMC/1.4\r\n\r\n" + build_message("spam"))
    connection.shutdown(socket.SHUT_WR)
    header_section, _, body = read_reply(connection).partition(b"\r\n\r\n")
    assert b"Content-length: %d\r\n" % len(body) in header_section
    assert body.startswith(b"X-Spam-Flag: YES\n") and body.endswith(b"@example.org>\n\n")


def test_port_listens_on_loopback_only(start_server):
    addresses = re.findall(r"(\S+) port (\d+)", start_server(address_options=("--port", "0")).log)
    assert {"127.0.0.1"} <= {host for host, _ in addresses} <= {"127.0.0.1", "::1"}
    for host, port in addresses:
        assert b"X-Spam-Flag" in run_spamc(
            stdin=build_message("spam"), address_options=("-d", host, "-p", port)
        )
    assert b"already in use" in run_command("serve", "--model", "model", "--port", port, status=1).stderr


def test_tell_is_disabled_by_default(start_server):
    assert (
        start_server()
        .send_request("TELL", build_message("spam"), TRAIN_SPAM_HEADERS)
        .startswith(b"SPAMD/1.0 69 ")
    )
    run_spamc("-L", "spam", stdin=build_message("spam"), status=os.EX_IOERR)
    assert Filter("model").info()["spam"] == 60


def test_tell_reports_whether_model_changed(start_server):
    server, raw = start_server("--allow-tell"), build_message("spam")
    for action, is_changed in [("spam", 1), ("spam", 0), ("ham", 1), ("forget", 1), ("forget", 0)]:
        assert (b"successfully" in run_spamc("-L", action, stdin=raw)) == is_changed
        with Filter("model", user=getpass.getuser()) as model:  # as spamc names its caller
            assert list(model.get_labels([model.compute_message_id(raw)]).values()) == [action] * (
                action != "forget"
            )
    assert server.send_request("TELL", raw, "Message-class: spam\r\nSet: remote\r\n") == OK_STATUS + b"\r\n"
    assert server.send_request("TELL", b"", TRAIN_SPAM_HEADERS).startswith(b"SPAMD/1.0 65 ")


def test_tell_accepts_only_a_single_message(start_server):
    server, envelope = start_server("--allow-tell"), b"From a@example.org Thu Jan  1 00:00:00 2026\n"
    mbox = b"".join(envelope + build_message("spam", index) + b"\n\n" for index in range(100))
    for raw in (
        mbox,
        b"\n" + mbox,
        mbox.replace(b"\n", b"\r\n"),
        random.Random(0).randbytes(3000),
        b"%PDF-1.7",
    ):
        assert server.send_request("TELL", raw, TRAIN_SPAM_HEADERS).startswith(b"SPAMD/1.0 65 ")
    assert Filter("model").summary()["spam"] == 60
    prose = b"\n\nFrom here on\nFrom our shop on Mon at 10:30\nNote: be early\n"
    for raw in (
        envelope + build_message("spam", 1),
        envelope + build_message("spam", 2) + prose,
        build_message("spam", 3) + mbox,
    ):
        assert b"DidSet" in server.send_request("TELL", raw, TRAIN_SPAM_HEADERS)


def test_server_tracks_model_creation_training_and_corruption(start_server):
    Path("model").unlink()
    server = start_server("--allow-tell")
    assert b"unsure: there is no model yet" in server.send_request("REPORT", build_message("spam"))
    assert (
        server.send_request("TELL", build_message("spam"), TRAIN_SPAM_HEADERS).startswith(TEMPFAIL_STATUS)
        and not Path("model").exists()
    )
    train_model("model")
    for _ in range(200):  # enough for the worker to cache the counts
        before = server.send_request("REPORT", build_message("spam"))
    run_command("train", "--model", "model", "--ham", "-", stdin=build_message("spam"))
    assert b"Spam: True" in before and server.send_request("REPORT", build_message("spam")) != before
    Path("corrupt").write_text("not a model")
    Path("corrupt").replace("model")
    assert server.send_request("PROCESS", build_message("spam")).startswith(TEMPFAIL_STATUS)
    assert (
        b"not a spamfilter model" in run_command("serve", "--model", "model", "--port", "0", status=1).stderr
    )


@pytest.mark.parametrize("replacement", ["remove", "rename"])
@pytest.mark.parametrize("server_state", ["in use", "stopped", "killed"])
def test_replaced_model_is_loaded_and_stays_valid(start_server, server_state, replacement):
    server = start_server("--allow-tell")
    assert b"DidSet" in server.send_request("TELL", build_message("spam"), TRAIN_SPAM_HEADERS)
    server.assert_responsive()
    if server_state == "stopped":
        server.process.terminate()
        server.process.wait()
    elif server_state == "killed":
        for pid in [*server.list_worker_pids(), server.process.pid]:
            os.kill(int(pid), signal.SIGKILL)
        server.process.wait()

    inverted_mails = [
        mail._replace(label="ham" if mail.label == "spam" else "spam") for mail in build_training_mails(55)
    ]
    if replacement == "remove":
        Path("model").unlink()
        train_model("model", inverted_mails)
    else:
        Path(train_model("new", inverted_mails)).replace("model")

    if server_state != "in use":
        server = start_server("--allow-tell")
    assert server.send_request("SYMBOLS", build_message("spam")).endswith(b"SPAMFILTER_HAM")
    assert b"DidSet" in server.send_request("TELL", build_message("ham"), TRAIN_SPAM_HEADERS)
    with Filter("model") as model:
        info = model.info()  # which verifies the whole file
    assert (info["ham"], info["spam"], info["ready"]) == (55, 56, True)


def test_log_names_user_and_quotes_no_mail(start_server):
    server = start_server("--allow-tell")
    for verb in ("PROCESS", "TELL"):
        assert server.send_request(
            verb, build_message("spam"), f"User: ./other model\r\n{TRAIN_SPAM_HEADERS}"
        ).startswith(OK_STATUS)
    assert {path.name for path in Path().iterdir()} == {"log", "model", "socket"}
    verdict_line, tell_line = server.log.splitlines()[2:]
    assert re.fullmatch(r"PROCESS user=\./other\?model bytes=\d+ id=\w{32} score=\S+ spam", verdict_line)
    assert re.fullmatch(r"TELL user=\S+ bytes=\d+ id=\w{32} learned as spam", tell_line)


def test_invalid_user_classifies_globally_and_cannot_train(start_server):
    server = start_server("--allow-tell")
    for name in ("a\x1b[2J", "a" * 300):
        assert b"Spam: True" in server.send_request("CHECK", build_message("spam"), f"User: {name}\r\n")
        assert server.send_request(
            "TELL", build_message("spam"), f"User: {name}\r\n{TRAIN_SPAM_HEADERS}"
        ).startswith(b"SPAMD/1.0 76 ")
    assert Filter("model").info()["spam"] == 60 and "\x1b" not in server.log


def test_blank_user_gives_unsure(start_server):
    reply = start_server().send_request("PROCESS", build_message("spam"), "User: \r\n")
    assert b"Spam: False ; 0.0 " in reply and b"unsure: the user name is blank" in reply
    assert reply.endswith(build_message("spam"))


def test_default_address_is_a_socket_for_its_owner(start_server):
    server = start_server(address_options=())
    path = get_data_directory() / "spamd.sock"
    assert f"listening on {path}; " in server.log
    assert path.stat().st_mode & 0o777 == 0o600
    assert b"X-Spam-Flag" in run_spamc(stdin=build_message("spam"), address_options=("-U", path))
    assert b"--host 127.0.0.1 needs --port" in run_command("serve", "--host", "127.0.0.1", status=2).stderr


def test_aliases_resolve_to_each_users_own_counts(start_server):
    def get_score(name):
        return float(run_spamc("-R", "-u", name, stdin=build_newsletter(9)).partition(b"/")[0])

    Path("aliases").write_text("# sales: bob\nInfo: sales\nsales:\talice\nall: alice,\n  bob\nloop: loop\n")
    server = start_server("--allow-tell", "--aliases", "aliases")
    for issue_number in range(2):
        run_spamc("-L", "ham", "-u", "Alice", stdin=build_newsletter(issue_number))
        run_spamc("-L", "spam", "-u", "bob", stdin=build_newsletter(issue_number))
    assert get_score("alice") == get_score("ALICE+news") == get_score("info+x") < 0 < get_score("bob")
    assert (
        get_score("all")
        == get_score("loop")
        == get_score("stranger")
        == get_score("bob@elsewhere")
        != get_score("bob")
    )
    assert "user=all " in server.log and "user=info" not in server.log
    for name in ("all", "", "  "):
        reply = server.send_request("TELL", build_newsletter(0), f"User: {name}\r\n{TRAIN_SPAM_HEADERS}")
        assert reply.startswith(b"SPAMD/1.0 76 User is")
    assert [user.name for user in Filter("model").users()] == ["alice", "bob"]
    filtered = run_command(
        "filter", "--model", "model", "--user", "Bob+news", stdin=build_newsletter(9)
    ).stdout
    assert filtered == run_spamc("-u", "bob", stdin=build_newsletter(9))

    Path("aliases").write_text("info bob\r\n")
    assert get_score("info") == get_score("bob")
    assert (
        b"cannot read --aliases typo"
        in run_command("serve", "--aliases", "typo", "--port", "0", status=1).stderr
    )


def test_confirming_presumed_label_counts_as_change(start_server):
    server = start_server("--allow-tell")
    assert [
        b"DidSet" in server.send_request("TELL", build_message("spam", 1000), TRAIN_SPAM_HEADERS)
        for _ in range(2)
    ] == [True, False]


def test_metrics_count_requests_and_name_no_user(start_server):
    def scrape_metrics():
        with closing(HTTPConnection("127.0.0.1", port)) as connection:
            connection.request("GET", "/metrics")
            body = connection.getresponse().read().decode()
        assert "alice" not in body
        rows = [line.removeprefix("spamfilter_").split() for line in body.splitlines() if line[0] != "#"]
        return {name: float(value) for name, value in rows}

    server = start_server("--allow-tell", "--metrics", "0", "--host", "127.0.0.3", "--port", "0")
    addresses = dict(re.findall(r"(\S+) port (\d+)", re.search("metrics on .*", server.log)[0]))
    assert set(addresses) <= {"127.0.0.1", "::1"}
    port = int(addresses["127.0.0.1"])
    for verb, label in [
        ("CHECK", "ham"),
        ("PROCESS", "spam"),
        ("TELL", "spam"),
        ("TELL", "spam"),
        ("X", "ham"),
    ]:
        server.send_request(verb, build_message(label), f"User: alice\r\n{TRAIN_SPAM_HEADERS}")
    values = scrape_metrics()
    assert {name: value for name, value in values.items() if value and "seconds" not in name} == {
        'verdicts_total{verdict="ham"}': 1,
        'verdicts_total{verdict="spam"}': 1,
        'lessons_total{result="spam"}': 1,
        'lessons_total{result="unchanged"}': 1,
        'refusals_total{code="76"}': 1,
        "model_ready": 1,
    }
    assert values["answer_seconds_count"] == values['answer_seconds_bucket{le="+Inf"}'] == 4
    Path("model").unlink()
    assert scrape_metrics()["model_ready"] == 0
