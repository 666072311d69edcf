"""The Explain, Words, Statistics and Allowlist screens over HTTP."""

import gzip
import math

import pytest

from spamfilter import Filter, Mail
from spamfilter.apps.review.explain_routes import MAX_EDITABLE_BYTES
from tests.apps.review.support import extract_text, parse_html
from tests.report.messages import HTML_MESSAGE, INJECTION_MESSAGE

SCREENS = ["", "explain", "words", "statistics", "allowlist"]


@pytest.fixture
def client(open_client, small_model):
    return open_client(small_model.path)


def request_product(client, text, **options):
    """Return the prior odds and the factors, the final odds, and the selectors of the factors."""
    page = parse_html(client.post("api/explanation", json={"text": text, **options}))
    *factors, odds = (float(term.text().replace(",", "")) for term in page.css(".term b"))
    return factors, odds, [button.attributes["data-selector"] for button in page.css("button.term")]


@pytest.mark.parametrize("options", [{}, {"alpha": 30}, {"without": ['"cash"']}])
def test_product_equals_the_odds_of_the_filter(client, small_model, options):
    factors, odds, _ = request_product(client, HTML_MESSAGE.decode(), **options)
    assert odds == pytest.approx(
        math.exp(small_model.explain(HTML_MESSAGE, **options).verdict.log_odds), 1e-3
    )
    assert math.prod(factors) == pytest.approx(odds, 1e-2)


@pytest.mark.parametrize("text", [HTML_MESSAGE.decode(), "cash prize for lunch"])
def test_each_reason_can_be_switched_off(client, text):
    _, odds, selectors = request_product(client, text)
    assert len(selectors) > 2
    for selector in selectors:
        _, new_odds, new_selectors = request_product(client, text, without=[selector])
        assert new_odds != odds
        assert selector == "rest" or selector not in new_selectors


def test_alpha_may_be_zero_but_not_negative(client):
    assert "odds of spam" in extract_text(client.post("api/explanation", json={"text": "cash", "alpha": 0}))
    assert "-1" in client.post("api/explanation", 400, json={"text": "cash", "alpha": -1}).text


@pytest.mark.parametrize("encode", [bytes, gzip.compress])
def test_dropped_file_keeps_its_bytes(client, small_model, encode):
    raw = b"Subject: cash\nContent-Type: text/plain; charset=koi8-r\n\n" + "приз prize\n".encode("koi8-r")
    text = client.post("api/text", data=encode(raw), query_string={"name": "../a b.eml"}).json["text"]
    assert text.encode(errors="surrogateescape") == raw
    assert "приз" in extract_text(client.post("api/explanation", json={"text": text}))


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("photo.png", b"\x89PNG\r\n\x1a\n" + bytes(100), "photo.png: it is an image, not mail"),
        ("empty.eml", b"", "empty.eml: it has no message"),
        ("two.mbox", b"From - Thu Jan  1 00:00:00 2026\nSubject: a\n\nb\n\n" * 2, "several messages"),
        ("large.eml", b"Subject: a\n\n" + b"a" * MAX_EDITABLE_BYTES, "larger than 10 MB"),
        ("large.eml.gz", gzip.compress(b"Subject: a\n\n" + b"a" * MAX_EDITABLE_BYTES), "larger than 10 MB"),
    ],
    ids=["image", "empty", "mailbox", "large", "compressed"],
)
def test_dropped_file_is_rejected_with_the_cause(client, name, content, expected):
    text = client.post("api/text", 409, data=content, query_string={"name": name}).text
    assert expected in text
    assert "spamfilter-" not in text


def test_mail_stays_text(open_client, small_model):
    small_model.learn(INJECTION_MESSAGE, "spam")
    client = open_client(small_model.path, [Mail(INJECTION_MESSAGE, "<img src=x>"), Mail(HTML_MESSAGE)])
    keys = [*client.list_keys("all").values(), *client.list_keys("samples", query="evil").values()]
    responses = [client.get("api/message", key=key) for key in keys]
    responses += [client.get("api/items", view=view) for view in ("all", "samples")]
    responses += [client.get("api/word", token="cash"), client.get("api/words", query="<img src=x>")]
    body = {"text": INJECTION_MESSAGE.decode(), "without": ['"><img src=x>']}
    responses.append(client.post("api/explanation", json=body))
    for page in map(parse_html, responses):
        assert not page.css("script, img, iframe, [src]")
        assert all(link.attributes["href"].startswith(("#", "/")) for link in page.css("[href]"))


def test_word_has_counts_arithmetic_and_samples(client, small_model):
    [word] = small_model.words("cash")[:1]
    text = extract_text(client.get("api/word", token="cash"))
    assert f"{word.ratio:.4g}" in text
    assert "÷" in text
    assert "@example.org" in text


def test_words_screen_ranks_and_searches(client):
    spam_column, ham_column = parse_html(client.get("api/words")).css("section")
    assert "lottery" in spam_column.text()
    assert "agenda" in ham_column.text()
    assert "lottery" in extract_text(client.get("api/words", query="LOTT"))
    assert "No token starts with" in extract_text(client.get("api/words", query="zebra"))


def test_statistics_say_what_the_model_needs(open_client, tmp_path):
    with Filter(tmp_path / "model") as spam_filter:
        spam_filter.learn("lunch", "ham")
    text = extract_text(open_client(tmp_path / "model").get("statistics"))
    assert "needs 49 more ham and 50 more spam" in text
    assert "No weekly figures yet" in text


def test_allowlist_can_be_edited(client, small_model):
    client.post("api/allowlist", json={"entries": '@example.com "Lee, Ann" <Ann@example.org>,'})
    assert sorted(small_model.get_allowlist()) == ["@example.com", "ann@example.org"]
    assert "ann@example.org" in extract_text(client.get("allowlist"))
    client.post("api/allowlist", json={"entries": "ann@example.org", "remove": True})
    assert "nonsense" in client.post("api/allowlist", 400, json={"entries": "bob@example.org nonsense"}).text
    assert small_model.get_allowlist() == ["@example.com"]


def test_every_screen_works_with_the_demo_model(open_client):
    client = open_client("demo")
    for screen in SCREENS:
        assert parse_html(client.get(screen)).css_first("[aria-current=page]")
    assert "Explain an example" in extract_text(client.get("api/next"))
    assert "Verdict: spam" in extract_text(client.post("api/explanation", json=client.get("api/text").json))
    assert "read-only" in client.post("api/allowlist", 409, json={"entries": "@example.org"}).text


def test_every_screen_says_how_to_create_a_missing_model(open_client, tmp_path):
    client = open_client(tmp_path / "missing")
    for screen in SCREENS:
        assert "spamfilter train" in extract_text(client.get(screen))
    assert not list(tmp_path.iterdir())
