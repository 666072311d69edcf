import pytest

from spamfilter.bayes import formulas
from spamfilter.evaluation.crosscheck import run_crosscheck
from spamfilter.model.metadata import Settings
from spamfilter.model.storage import EMPTY_SCOPE
from spamfilter.model.view import UserView
from spamfilter.store.sql import SqlStore
from tests.support import build_mails, generate_messages, run_json_command


@pytest.mark.parametrize("method", ["weighted", "textbook"])
def test_crosscheck_passes_on_public_corpus(method, corpora):
    [result] = run_json_command("crosscheck", corpora / "spamassassin" / "index", "--method", method)
    assert result["difference"] < 1e-9
    assert result["held_out"] > 1400
    assert result["unseen"] > 1000
    assert result["users"] == 3
    assert (result["own"] > 20) == (method == "weighted")


@pytest.mark.parametrize("method", ["weighted", "textbook"])
def test_crosscheck_detects_wrong_smoothing(method, monkeypatch):
    mails, settings = build_mails(generate_messages(103)), Settings(method, alpha=0.5)
    compute_likelihood = formulas.compute_likelihood

    def compute_wrong_likelihood(counts, total, vocabulary_size, alpha):
        return compute_likelihood(counts, total, vocabulary_size + 1, alpha)

    assert run_crosscheck(mails, settings).is_within_tolerance
    monkeypatch.setattr(formulas, "compute_likelihood", compute_wrong_likelihood)
    assert not run_crosscheck(mails, settings).is_within_tolerance


@pytest.mark.parametrize("user_count", [0, 1, 2, 5])
def test_crosscheck_passes_with_users_near_duplicates_and_long_messages(user_count):
    near_duplicates = [
        ("spam", b"Subject: run %d\n\nthe nightly report of the same prize" % index) for index in range(200)
    ]
    long_messages = [
        ("ham", b"Subject: long\n\n" + b" ".join(b"w%dx%d" % (index, word) for word in range(9000)))
        for index in range(3)
    ]
    mails = build_mails([*generate_messages(200), *near_duplicates, *long_messages])
    result = run_crosscheck(mails, Settings(), user_count=user_count)
    assert result.is_within_tolerance
    assert (result.user_count, result.user_sample_count > 0) == (user_count, user_count > 0)


def test_crosscheck_distinguishes_tokens_with_equal_str_hashes():
    words = {"ham": b" ab", "spam": " \u6261".encode()}
    mails = build_mails([(label, raw + words[label]) for label, raw in generate_messages(40)])
    assert run_crosscheck(mails, Settings("textbook")).is_within_tolerance


@pytest.mark.parametrize(
    "fault",
    [
        (UserView, "_adapt_metadata", lambda self, metadata: metadata),
        (SqlStore, "get_scope_counts", lambda self, user: EMPTY_SCOPE),
        (
            SqlStore,
            "get_scope_counts",
            lambda self, user, original=SqlStore.get_scope_counts: original(self, "user1"),
        ),
    ],
)
def test_crosscheck_detects_wrong_user_counts(fault, monkeypatch):
    mails = build_mails(generate_messages(200))
    assert run_crosscheck(mails, Settings(), user_count=2).is_within_tolerance
    monkeypatch.setattr(*fault)
    assert run_crosscheck(mails, Settings(), user_count=0).is_within_tolerance
    assert not run_crosscheck(mails, Settings(), user_count=2).is_within_tolerance
