"""Queries of the vocabulary and the training set."""

import re

import pytest

from spamfilter import Filter
from tests.support import run_command


def test_rare_word_ranks_below_frequent_words(small_model):
    small_model.learn("lunch meeting agenda zeppelin", "spam")
    zeppelin, cash = small_model.words("zeppelin", "cash")
    # 1 of 101 against 0 of 100: B(2, 101) B(1, 101) / B(2, 201), as odds.
    odds = (201 * 202) / (101 * 102 * 101)
    assert zeppelin.telling == pytest.approx(odds / (1 + odds))
    assert cash.telling > 0.99
    ranked = [word.token for word in small_model.top_words(500)]
    assert ranked.index("zeppelin") > max(ranked.index(word) for word in ("cash", "prize", "pills"))


def test_word_and_sample_records_have_documented_keys(small_model):
    word_keys = "token ratio ham_count spam_count ham_messages spam_messages telling ham_learned spam_learned"
    assert list(small_model.words("cash")[0].to_dict()) == list(small_model.vocabulary()) == word_keys.split()
    sample_keys = "id label correction trust weight learned_at sender subject user"
    assert list(small_model.learned()[0].to_dict()) == sample_keys.split()


ROUTED_MESSAGE = """\
Authentication-Results: juliett.home.example; dkim=fail; spf=softfail
Received: from relay.bulk.example by juliett.home.example; date
From: Ann <ann@club.org>
Subject: Zeppelin
Content-Type: text/html

<img src=a><p hidden>zebra won't
"""


@pytest.mark.parametrize(
    ("query", "expected_tokens"),
    [
        ("Juliett", {"received:juliett", "authentication-results:juliett"}),
        ("dkim=fail", {"authentication-results:dkim", "authentication-results:fail"}),
        ("DKIM failed", {"authentication-results:dkim", "authentication-results:fail"}),
        ("<Ann@Club.org>", {"from:ann", "from:club", "from:org"}),
        ("@club.org", {"from:club", "from:org"}),
        ("relay.bulk", {"received:relay", "received:bulk"}),
        ("unseen:zebra", {"unseen:zebra"}),
        ("won’t", {"unseen:won't"}),
        ("“zeppelin”", {"zeppelin", "subject:zeppelin"}),
        ("zepp*", {"zepp*", "subject:zepp*"}),
    ],
)
def test_query_finds_tokens_in_every_field(small_model, query, expected_tokens):
    small_model.learn(ROUTED_MESSAGE, "spam")
    words = [found for word in small_model.words(query) for found in (word, *word.other_fields)]
    assert {word.token for word in words} == expected_tokens
    assert all(word.spam_count for word in words)
    reports = small_model.describe_word(query)
    assert [report.ratio for report in reports] == pytest.approx([word.ratio for word in words])
    assert [sample.subject for sample in reports[0].examples] == ["Zeppelin"]


@pytest.mark.parametrize(
    "query", ["", " ", ":", "a\nb", "from:", "*", "\udcff", "x" * 500, "@", "nofield:cash"]
)
def test_irregular_query_is_answered(small_model, query):
    assert small_model.words(query) and small_model.describe_word(query, alpha=0)
    assert all(report.is_known for report in small_model.search_words(query))


def test_search_completes_prefix_in_every_field(small_model):
    small_model.learn(ROUTED_MESSAGE, "spam")
    tokens = {report.token for report in small_model.search_words("Ze")}
    assert tokens == {"zeppelin", "subject:zeppelin", "unseen:zebra"}
    assert "prince" in [report.token for report in Filter("demo").search_words("prin")]


def test_words_command_leads_with_ratio_and_explains_it_once(small_model):
    text = run_command("words", "cash", "lunch", "--model", small_model.path).stdout.decode()
    assert re.match(r"cash: ratio (\S+), which favors spam\n\(.* = \1\n", text)
    assert "subject:cash" in text and text.count("A count sums") == 1 and "credible" not in text
