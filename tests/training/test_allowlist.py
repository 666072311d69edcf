"""Mail from people whom the user writes to is not junked."""

import pytest

from spamfilter import Filter, Mail
from tests.support import generate_messages, run_command, run_json_command

SENT_MESSAGE = b"From: Me <me@example.org>\nTo: Ann <ann@example.net>\n"
SENT_MESSAGE += b"Cc: me@example.org, b@example.net\nMessage-ID: <1@me>\n\nhi\n"
KNOWN_SENDER_REASON, KNOWN_THREAD_REASON = "you have written to its sender", "it answers a message of yours"


def build_scam(headers):
    return f"{headers}\nSubject: winner\n\nwinner cash prize cheap pills offer click urgent lottery bonus\n"


@pytest.mark.parametrize(
    ("headers", "reason"),
    [
        ("From: ANN@example.net", KNOWN_SENDER_REASON),
        ('From: "Doe, B" <b@example.net>\nAuthentication-Results: mx; dmarc=pass', KNOWN_SENDER_REASON),
        ("From: x@example.com\nReferences: <0@x>\n <1@me>", KNOWN_THREAD_REASON),
        ("From: x@example.com\nIn-Reply-To: <1@me>", KNOWN_THREAD_REASON),
        ("From: x@example.com", None),
        ("From: me@example.org\nIn-Reply-To: <1@me>", None),
        ('From: "ann@example.net" <x@example.com>', None),
        ("From: =?utf-8?q?=3Cann=40example=2Enet=3E?= <x@example.com>", None),
        ("From: ann@example.net, x@example.com", None),
        (
            "From: ann@example.net\nAuthentication-Results: a\nAuthentication-Results: b;\n dmarc=fail",
            None,
        ),
        ("From: " + "(" * 5000, None),
    ],
)
def test_allowlist_matches_only_known_senders_and_threads(headers, reason, small_model):
    before = small_model.classify(build_scam(headers))
    small_model.note_sent([SENT_MESSAGE])
    after = small_model.classify(build_scam(headers))
    assert (before.verdict, after.log_odds) == ("spam", before.log_odds)
    assert (after.verdict, after.reason) == ("unsure" if reason else "spam", reason)
    assert small_model.explain(build_scam(headers)).verdict == after


def test_spam_correction_revokes_sender_until_forgotten(small_model):
    first, second = (
        build_scam("From: =?utf-8?q?Doe=2C_Ann?= <ann@example.net>"),
        build_scam("From: ann@example.net"),
    )
    small_model.note_sent([SENT_MESSAGE])
    small_model.learn_all([(first, "spam")])
    assert small_model.classify(second).reason == KNOWN_SENDER_REASON
    small_model.learn(first, "spam")
    small_model.note_sent([SENT_MESSAGE])
    assert small_model.classify(second).verdict == "spam"
    small_model.forget(first)
    assert small_model.classify(second).reason == KNOWN_SENDER_REASON


def test_sent_mail_is_read_from_maildir_and_survives_export(tmp_path):
    directories = {"ham": "cur", "spam": ".Junk/cur", "sent": ".Sent/cur"}
    for index, (label, raw) in enumerate([*generate_messages(200), ("sent", SENT_MESSAGE)]):
        (tmp_path / "mail" / directories[label]).mkdir(parents=True, exist_ok=True)
        (tmp_path / "mail" / directories[label] / f"{index}:2,S").write_bytes(raw)
    run_command("train", tmp_path / "mail")
    export = run_command("export", "-").stdout
    run_command("import", "-", "--model", tmp_path / "copy", stdin=export)
    message = build_scam("From: ann@example.net").encode()
    assert (
        run_json_command("classify", "--model", tmp_path / "copy", stdin=message)[0]["reason"]
        == KNOWN_SENDER_REASON
    )
    assert b"X-Spam-Flag" not in run_command("filter", stdin=message).stdout
    verdicts = Filter(workers=2).classify_all([message] * 5000)
    assert {verdict.reason for verdict in verdicts} == {KNOWN_SENDER_REASON}


@pytest.mark.parametrize("user", [None, "ann"])
@pytest.mark.parametrize("sender", ["ann@example.net", "Ann <ann@example.net>", "ann@example.net (Ann)"])
def test_sender_stays_revoked_while_any_correction_remains(user, sender, small_model):
    user_filter = small_model.for_user(user)
    scams = [build_scam(f"From: {sender}\nX: {n}") + str(n) for n in range(3)]
    user_filter.note_sent([SENT_MESSAGE])
    for message in scams[:2]:
        user_filter.learn(message, "spam")
    user_filter.forget(scams[0])
    assert user_filter.classify(scams[2]).verdict == "spam"


def test_own_address_of_site_can_be_allowed_by_user(small_model):
    ann = small_model.for_user("ann")
    ann.allow("me@example.org")
    small_model.note_sent([SENT_MESSAGE])
    assert ann.classify(build_scam("From: me@example.org")).verdict == "unsure"
    assert small_model.classify(build_scam("From: me@example.org")).verdict == "spam"


def test_swapped_labels_do_not_end_protection(small_model):
    rescued = build_scam("From: jo@example.net").encode()
    inbox = [rescued, *(raw for label, raw in generate_messages(200) if label == "ham")]
    small_model.learn_all([Mail(rescued, label="spam", mailbox="junk")])
    for label in ("ham", "spam", "ham"):
        small_model.learn_all(Mail(raw, label=label, mailbox="inbox") for raw in inbox)
    verdict = small_model.classify(
        build_scam("From: jo@example.net\nX-Mailer: x") + "jackpot", prior=1 - 1e-12
    )
    assert (verdict.verdict, verdict.reason) == ("unsure", "you have marked mail from its sender as good")
