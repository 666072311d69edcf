"""The same counts under another smoothing."""

import json
import math

import pytest
from hypothesis import given, settings

from spamfilter import Filter, SpamClassifier
from spamfilter.errors import SettingError
from spamfilter.explanation import explain_message
from spamfilter.mail.raw import coerce_to_mail
from spamfilter.report.explanation import format_explanation
from tests.report.messages import HTML_MESSAGE, MESSAGE_TEXTS
from tests.support import run_command

TINY_CORPUS = [("win cash", "spam"), ("win cash now", "spam"), ("lunch now", "ham")]


@pytest.fixture
def tiny_model(tmp_path):
    with Filter(tmp_path / "tiny", method="textbook") as spam_filter:
        spam_filter.learn_all(TINY_CORPUS)
        yield spam_filter


@pytest.mark.parametrize("alpha", [1e-9, 0.1, 1, 7])
def test_alpha_equals_textbook_model_trained_with_it(tiny_model, tmp_path, alpha):
    with Filter(tmp_path / "other", method="textbook", alpha=alpha) as other_model:
        other_model.learn_all(TINY_CORPUS)
        expected = other_model.classify("win lunch win today")
    explanation = tiny_model.explain("win lunch win today", alpha=alpha)
    assert explanation.verdict.log_odds == pytest.approx(expected.log_odds)
    assert explanation.real == tiny_model.classify("win lunch win today")


def test_own_alpha_changes_nothing(small_model):
    record = small_model.explain(HTML_MESSAGE, alpha=1).to_dict()
    assert small_model.explain(HTML_MESSAGE).to_dict().items() < record.items()


@pytest.mark.parametrize(
    ("text", "odds", "veto"),
    [
        ("now today", 3 / 2 * (1 / 5) / (1 / 2), None),
        ("win now", math.inf, "“win” rules out ham"),
        ("lunch now", 0, "“lunch” rules out spam"),
        ("win lunch", math.nan, "“win” rules out ham and “lunch” rules out spam"),
    ],
)
def test_zero_count_vetoes_without_smoothing(tiny_model, text, odds, veto):
    explanation = tiny_model.explain(text, alpha=0)
    assert math.exp(explanation.verdict.log_odds) == pytest.approx(odds, nan_ok=True)
    assert veto in explanation.summary if veto else "veto" not in explanation.summary


@pytest.mark.filterwarnings("error")
@settings(max_examples=25)
@given(MESSAGE_TEXTS)
def test_every_output_accepts_alpha_zero(text):
    texts = [text[: len(text) // 2] + " cash", text[len(text) // 2 :] + " lunch"]
    model = SpamClassifier().fit(texts, ["spam", "ham"]).model_.snapshot
    explanation = explain_message(model, coerce_to_mail(text), alpha=0)
    json.dumps(explanation.to_dict(), allow_nan=False)
    outputs = [format_explanation(explanation, 1), format_explanation(explanation, show_words=True)]
    for output in (*outputs, explanation._repr_html_()):
        assert not any(word in output for word in (" nan", " inf "))


@pytest.mark.parametrize("alpha", ["-1", "nan", "inf", "1e-320"])
def test_invalid_alpha_is_refused(alpha):
    result = run_command("explain", "--model", "demo", "--alpha", alpha, stdin=b"cash", status=2)
    assert b"alpha must be 0, or a number from" in result.stderr


def test_precedents_need_smoothing(small_model):
    with pytest.raises(SettingError, match="alpha above 0"):
        small_model.explain("cash", alpha=0, precedents=1)


def test_reason_is_omitted_by_number(small_model):
    original = small_model.explain(HTML_MESSAGE)
    for number, reason in enumerate(original.reasons, 1):
        expected = original.attribution.remove_words([reason.word_indexes]).score.log_odds
        assert small_model.explain(HTML_MESSAGE, without=f"#{number}").verdict.log_odds == pytest.approx(
            expected
        )
    assert small_model.explain(HTML_MESSAGE, without="#99").omission.unmatched_selectors == ["#99"]
