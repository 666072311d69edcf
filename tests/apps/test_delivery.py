"""Verdict headers, and the `filter` command that adds them."""

import io
import math
import re
import subprocess
from email import message_from_bytes
from email.header import decode_header, make_header

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from harness.corpora import read_stream
from spamfilter import Filter, Mail, SpamClassifier
from spamfilter.apps.delivery.headers import Rating, add_verdict_headers, compute_score
from spamfilter.apps.delivery.pipeline import filter_stream, rate_message
from spamfilter.classification import HAM_THRESHOLD_ODDS, Verdict
from spamfilter.mail.raw import MAX_MESSAGE_BYTES
from spamfilter.model.view import UserView
from tests.apps.synthetic_mail import FORGED_HEADERS, build_message, build_training_mails, train_model
from tests.support import SPAMFILTER, run_command

SPAM_RATING = Rating.from_verdict(Verdict("-", "spam", 9.0), spam_threshold_odds=50)
ADDED_HEADERS = re.compile(rb"(X-Spam-Flag: YES\r?\n)?X-Spam-Status: .*\nX-Spam-Report: .*\n(\t.*\n)*")


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return train_model(tmp_path_factory.mktemp("delivery") / "model.sqlite")


def run_filter(raw, model, status=0):
    return run_command("filter", "--model", model, stdin=raw, status=status).stdout


def strip_added_headers(output):
    return ADDED_HEADERS.sub(b"", output, count=1)


def strip_verdict_headers(raw):
    """Remove the verdict headers of `raw` line by line, as a reference implementation."""
    kept_lines, is_verdict_header, in_body = [], False, False
    for line in io.BytesIO(raw):
        in_body = in_body or line in (b"\n", b"\r\n")
        if not line.startswith((b" ", b"\t")):
            is_verdict_header = line.lower().startswith((b"x-spam-", b"x-spam_", b"x-spam:", b"x-bogosity:"))
        if in_body or not is_verdict_header:
            kept_lines.append(line)
    return b"".join(kept_lines)


def test_headers_match_spamassassin_format(model):
    spam, ham = (
        message_from_bytes(run_filter(FORGED_HEADERS + build_message(label), model))
        for label in ("spam", "ham")
    )
    assert (spam.get_all("X-Spam-Flag"), ham.get_all("X-Spam-Flag")) == (["YES"], None)
    [spam_status], [ham_status] = spam.get_all("X-Spam-Status"), ham.get_all("X-Spam-Status")
    assert re.fullmatch(r"Yes, score=[5-9]\.\d required=5\.0 tests=\w+ probability=0\.9\d{3}", spam_status)
    assert re.fullmatch(r"No, score=-\d\.\d required=5\.0 tests=\w+ probability=0\.0\d{3}", ham_status)
    assert "yes" not in ham_status.lower()


def test_report_factors_multiply_to_final_odds(model):
    raw = build_message("spam") + b"meeting agenda\n"
    with Filter(model) as spam_filter:
        (_, *lines), verdict = rate_message(spam_filter, raw).format_report(), spam_filter.classify(raw)
    *factors, final = (float(line[2:].split()[0].replace(",", "")) for line in lines)
    assert lines[0].endswith("prior odds") and 4 < len(lines) <= 10
    assert math.prod(factors) == pytest.approx(final, rel=0.01)
    assert final == pytest.approx(math.exp(verdict.log_odds), rel=0.001)


@given(st.floats(-1e4, 1e4), st.floats(1, 1e9), st.sampled_from([None, "not ready"]))
@example(math.log(50) - 1e-9, 50, None)
def test_only_spam_scores_five_and_no_score_reaches_ten(log_odds, cost, reason):
    decision = (
        "spam"
        if log_odds >= math.log(cost)
        else "ham"
        if log_odds <= math.log(HAM_THRESHOLD_ODDS)
        else "unsure"
    )
    verdict = Verdict("-", "unsure" if reason else decision, log_odds, reason)
    printed_score = float(f"{compute_score(verdict, cost):.1f}")
    assert printed_score < 10
    assert (printed_score >= 5) == (verdict.verdict == "spam")
    assert printed_score <= 0 or not (reason or decision == "ham")


LINES = [b"From a@b Mon", b"Subject: hi", b" folded", b"\tfolded", b"", b"text", b"\xff\x00", b"a\rb"]
LINES += [b"X-Spam-Flag: YES", b"x-SPAM-status : No", b"X-Bogosity: Ham", b"X-Spammer: kept"]


@given(st.lists(st.tuples(st.sampled_from(LINES), st.sampled_from([b"\n", b"\r\n"]))), st.booleans())
def test_only_verdict_headers_change(lines, is_truncated):
    raw = b"To: a\n" + b"".join(line + line_ending for line, line_ending in lines)
    raw = raw.removesuffix(b"\n") if is_truncated else raw
    output = b"".join(add_verdict_headers(raw, SPAM_RATING))
    assert strip_added_headers(output) == strip_verdict_headers(raw)
    assert b"".join(add_verdict_headers(output, SPAM_RATING)) == output


@pytest.mark.parametrize(
    ("raw", "expected"),
    [
        (b"From a@b Mon\nTo: a\n\nhi", b"From a@b Mon\n<LF>To: a\n\nhi"),
        (b"From a@b Mon\nTo: a\r\n\r\nhi", b"From a@b Mon\n<CRLF>To: a\r\n\r\nhi"),
        (b"From : a@b\n\nhi", b"<LF>From : a@b\n\nhi"),
        (b" Yes, really\nTo: a\n\nhi", b" Yes, really\n<LF>To: a\n\nhi"),
        (b" Yes, really", b"<LF>\n Yes, really"),
        (b"\nX-Spam-Flag: in the body", b"<LF>\nX-Spam-Flag: in the body"),
        (b"", b"<LF>"),
    ],
)
def test_added_headers_are_delimited_and_keep_line_endings(raw, expected):
    added_headers = b"".join(add_verdict_headers(b"", SPAM_RATING))
    expected = expected.replace(b"<LF>", added_headers).replace(
        b"<CRLF>", added_headers.replace(b"\n", b"\r\n")
    )
    assert b"".join(add_verdict_headers(raw, SPAM_RATING)) == expected


def test_report_leaks_no_address_domain_number_or_sentence(tmp_path):
    raw = (
        b"From: alice@bank.example\nTo: bob@home.example\nSubject: secret diagnosis\n"
        b"Content-Type: text/html\n\n"
        b"<p>Your code is 482913 482913, and it expires within ten short minutes.</p>"
        b"<p>Please open <a href='https://portal.example/reset'>your private results</a> before Friday.</p>"
    )
    with Filter(train_model(tmp_path / "model")) as spam_filter:
        spam_filter.learn(raw, "spam")
        report = "\n".join(rate_message(spam_filter, raw).format_report())
        short_report = "\n".join(
            rate_message(spam_filter, b"please open your private results before Friday").format_report()
        )
    assert all(name in report for name in ("the sender", "the subject", "the links", "a passage with"))
    assert not re.search("example|alice|482913|secret|diagnosis", report)
    assert all(len(words.split()) == 1 for words in re.findall("the word (.*)", report))
    assert short_report.count("the word") == 3 and "a word" in short_report


@given(st.text(min_size=1, max_size=100))
@example("a\r\n\r\nBcc: b")
@example("=?utf-8?q?=0ABcc:_b?=")
@example("\u2028\x85\x1b[2J\u202e\udc80 приз")
def test_report_prevents_header_injection(text):
    classifier = SpamClassifier().fit([f"\n{text} prize", "lunch"], ["spam", "ham"])
    header_section, _ = add_verdict_headers(
        b"To: a\n\nhi", Rating.from_explanation(classifier.explain(f"\n{text} prize"))
    )
    assert re.fullmatch(rb"(\t?[ -~]{1,200}\n)+\n", header_section)
    message = message_from_bytes(header_section)
    assert message.keys() == ["X-Spam-Status", "X-Spam-Report", "To"]
    assert str(make_header(decode_header(message["X-Spam-Report"].replace("\n\t", " ")))).isprintable()


def test_real_mail_is_preserved_except_verdict_headers(corpora, tmp_path):
    mails = [Mail(raw, label=label) for label, raw in read_stream(corpora / "modern")]
    unusual_messages = [path.read_bytes() for path in (corpora / "formats").rglob("*.eml")]
    public_messages = [raw for _, raw in read_stream(corpora / "spamassassin")[:500]]
    assert len(unusual_messages) > 100
    with Filter(train_model(tmp_path / "model.sqlite", mails[:200])) as spam_filter:
        for raw in [mail.raw for mail in mails[200:]] + unusual_messages + public_messages:
            sink = io.BytesIO()
            filter_stream(lambda: spam_filter, io.BytesIO(raw), sink)
            assert b"could not be read" not in ADDED_HEADERS.search(sink.getvalue())[0]
            assert strip_added_headers(sink.getvalue()) == strip_verdict_headers(raw)


def assert_unsure(output, raw, reason):
    assert strip_added_headers(output) == raw
    message = message_from_bytes(ADDED_HEADERS.match(output)[0])
    assert message["X-Spam-Status"].startswith("No, score=0.0 required=5.0 tests=SPAMFILTER_UNSURE")
    assert message["X-Spam-Flag"] is None
    assert re.match(f"unsure: .*{reason}", message["X-Spam-Report"])


@pytest.mark.parametrize(
    ("mails", "reason"),
    [
        (None, "no model yet"),
        (build_training_mails(10), "needs 40 more ham"),
        (build_training_mails(60)[:60] + build_training_mails(300)[300:], "to balance"),
        ([mail._replace(public=True) for mail in build_training_mails()], "too old"),
    ],
)
def test_unready_model_gives_unsure(tmp_path, mails, reason):
    model = train_model(tmp_path / "model", mails) if mails else tmp_path / "model"
    assert_unsure(run_filter(build_message("spam"), model), build_message("spam"), reason)
    assert model.exists() == bool(mails)


def test_demo_model_gives_unsure():
    assert_unsure(run_filter(build_message("spam"), "demo"), build_message("spam"), "")


def test_message_over_limit_is_delivered_intact(model):
    nested = build_message("spam").replace(b"\n\n", b"\n" + b"Content-Type: message/rfc822\n\n" * 60)
    output = run_filter(nested, model)
    assert strip_added_headers(output) == nested and b"SPAMFILTER_HAM" not in output
    huge = build_message("spam") + b"x" * MAX_MESSAGE_BYTES + b"the end"
    assert_unsure(run_filter(huge, model), huge, "larger than")


def test_classification_exception_loses_no_mail(model, monkeypatch):
    monkeypatch.setattr(Filter, "explain", lambda *_, **__: 1 / 0)
    sink = io.BytesIO()
    filter_stream(lambda: Filter(model), io.BytesIO(build_message("spam")), sink)
    assert_unsure(sink.getvalue(), build_message("spam"), "ZeroDivisionError")


@pytest.mark.parametrize("name", ["corrupt", "truncated", "corrupt/below", "."])
def test_unreadable_model_defers_message(model, tmp_path, name):
    (tmp_path / "corrupt").write_text("not a model")
    (tmp_path / "truncated").write_bytes(model.read_bytes()[:5000])
    assert run_filter(build_message("ham"), tmp_path / name, status=75) == build_message("ham")


@pytest.mark.parametrize("redirection", [">/dev/full", "1</dev/null", ">/dev/full 2>/dev/full"])
def test_write_failure_defers_message(model, redirection):
    command = ["sh", "-c", f'"$0" filter --model "$1" {redirection}', SPAMFILTER, model]
    result = subprocess.run(command, input=build_message("ham"), capture_output=True)
    assert result.returncode == 75 and b"Traceback" not in result.stderr


def test_delivery_does_not_read_training_set(model, monkeypatch):
    monkeypatch.setattr(UserView, "get_samples", lambda *_, **__: 1 / 0)
    with Filter(model) as spam_filter:
        assert rate_message(spam_filter, build_message("spam")).is_spam


@pytest.mark.parametrize("user", ["", "  "])
def test_blank_user_gives_unsure(model, user):
    result = run_command("filter", "--model", model, "--user", user, stdin=build_message("spam"))
    assert_unsure(result.stdout, build_message("spam"), "the user name is blank")


def test_invalid_user_is_classified_as_the_site(model):
    outputs = [
        run_command("filter", "--model", model, *options, stdin=build_message("spam")).stdout
        for options in ([], ["--user", "a" * 300])
    ]
    assert outputs[0] == outputs[1] and outputs[0].startswith(b"X-Spam-Flag")


@pytest.mark.parametrize("name", [":memory:", "postgresql:/malformed"])
def test_invalid_model_name_returns_message_and_defers(name):
    result = run_command("filter", "--model", name, stdin=build_message("spam"), status=75)
    assert result.stdout == build_message("spam")


@pytest.mark.parametrize("raw", [b"X-Spam-Flag: YES\nTo: a\n\nb", b"From a@example.org Mon\nTo: a\n\nb"])
def test_byte_order_mark_does_not_corrupt_first_header(raw):
    rating = Rating.from_failure("no model")
    assert add_verdict_headers(b"\xef\xbb\xbf" + raw, rating) == add_verdict_headers(raw, rating)
