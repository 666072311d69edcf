"""The public corpus's part of the odds, and privacy between users."""

import json
import math

import pytest

from spamfilter import Filter
from spamfilter.errors import SourceError
from spamfilter.report.explanation import format_explanation
from spamfilter.report.html import render_explanation_page
from spamfilter.report.terminal import format_odds
from tests.support import build_mails, generate_messages

PRIVATE_MESSAGE = "From: doctor@clinic.example\nSubject: Biopsy\n\nlunch: cash prize winner, passcode qx7731"
PRIVATE_WORDS = ("doctor", "clinic", "biopsy", "passcode", "qx7731")


@pytest.fixture
def public_model(tmp_path):
    with Filter(tmp_path / "public") as spam_filter:
        spam_filter.learn_all(mail._replace(public=True) for mail in build_mails(generate_messages(200)))
        yield spam_filter


def test_model_without_public_corpus_has_no_public_part(small_model):
    explanation = small_model.explain("cash prize")
    assert "public_log_odds" not in explanation.to_dict() and "public" not in str(explanation)


def test_public_model_has_only_public_part(public_model):
    explanation = public_model.explain("cash prize")
    assert explanation.to_dict()["non_public_log_factor"] == 0
    assert "from the public corpus alone" in " ".join(str(explanation).split())


@pytest.mark.parametrize("user", [None, "ann"])
@pytest.mark.parametrize("is_live", [False, True])
def test_public_part_is_shown_everywhere_and_ignores_own_tokens(public_model, user, is_live):
    spam_filter = public_model.for_user(user)
    spam_filter.learn_all(build_mails(generate_messages(120, seed=5)))
    spam_filter.learn("zeppelin regatta lunch", "spam")
    explanation = spam_filter.explain("cash zeppelin regatta", live=is_live)
    record = explanation.to_dict()
    assert record["public_log_odds"] + record["non_public_log_factor"] == pytest.approx(record["log_odds"])
    assert record["public_log_odds"] == pytest.approx(spam_filter.explain("cash").public_log_odds)
    assert 0 < record["public_log_odds"] < record["log_odds"]
    expected = f"The public corpus alone gives odds of {format_odds(record['public_log_odds'])};"
    assert expected in " ".join(str(explanation).split())
    assert "with the public corpus scaled down" in " ".join(str(explanation).split())
    assert expected in render_explanation_page(explanation)


def test_no_output_reveals_ham_of_another_user(tmp_path):
    with Filter(tmp_path / "model") as site:
        site.learn_all(build_mails(generate_messages(200)))
        ann, bob = site.for_user("ann"), site.for_user("bob")
        bob.learn("Subject: Regatta\n\nlunch at the boathouse", "ham")
        ann.learn(PRIVATE_MESSAGE, "ham")
        assert ann.words("qx7731")[0].ham_count and ann.search_words("qx7")

        guess = bob.explain(PRIVATE_MESSAGE, precedents=100)
        assert guess.learned is None and math.isfinite(guess.verdict.log_odds)
        for word in PRIVATE_WORDS:
            [found], [report] = bob.words(word), bob.describe_word(word)
            assert (found.token, found.ratio, found.ham_count, found.ham_messages) == (word, 1, 0, 0)
            assert not (found.other_fields or report.is_known or report.examples or bob.search_words(word))

        other = bob.explain("lunch: cash prize winner", precedents=100)
        outputs = [
            json.dumps([guess.to_dict()["clues"], guess.to_dict()["precedents"]]),
            format_explanation(other, show_words=True),
            render_explanation_page(other),
            repr([bob.examples("lunch", 1000), bob.top_words(1000), bob.learned()]),
            " ".join(bob.vocabulary()["token"]),
        ]
        assert not [word for word in PRIVATE_WORDS if word in " ".join(outputs).lower()]
        with pytest.raises(SourceError, match="no sample"):
            bob.explain_sample(guess.verdict.id)


def test_precedents_count_only_tokens_that_a_user_shares(small_model):
    ann, bob = small_model.for_user("ann"), small_model.for_user("bob")
    ann.learn(PRIVATE_MESSAGE, "ham")
    bob.learn("passcode qx7731, lunch agenda", "spam")
    assert any(sample.token_mask for sample in small_model.get_samples())
    explanation = small_model.explain(PRIVATE_MESSAGE, precedents=1000)
    expected = sum(clue.power * math.log((clue.spam + 1) / (clue.ham + 1)) for clue in explanation.clues)
    assert sum(precedent.log_factor for precedent in explanation.precedents) == pytest.approx(expected)
