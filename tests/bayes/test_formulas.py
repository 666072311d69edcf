import math

import pytest

from spamfilter import Filter
from spamfilter.bayes.formulas import compute_prior_odds, compute_probability
from spamfilter.classification import compute_spam_threshold_odds
from spamfilter.inspection.word_rates import estimate_rate
from spamfilter.model.metadata import ModelMetadata, ScopeMetadata


def train_textbook_filter(directory, ham, spam, **settings):
    spam_filter = Filter(directory / "model", method="textbook", **settings)
    for label, texts in (("ham", ham), ("spam", spam)):
        for index, text in enumerate(texts):
            spam_filter.learn(f"Message-ID: <{label}{index}>\n\n{text}", label)
    return spam_filter


def test_posterior_odds_are_prior_odds_times_ratio(tmp_path):
    # Smoothed, "prince" is (2 + 1)/(3 + 2) = 60% of spam and (0 + 1)/(2 + 2) = 25% of ham.
    spam_filter = train_textbook_filter(tmp_path, ham=["other other"], spam=["prince prince other"])
    verdict = spam_filter.classify("prince", prior=0.2)
    assert math.exp(verdict.log_odds) == pytest.approx(0.6)
    assert verdict.probability == pytest.approx(0.375)


@pytest.mark.parametrize("trial_count", [0, 1, 2, 50])
def test_rule_of_succession(trial_count):
    expected = pytest.approx((trial_count + 1) / (trial_count + 2))
    estimate = estimate_rate(trial_count, trial_count)
    assert estimate.probability == expected
    assert estimate.low == pytest.approx(0.025 ** (1 / (trial_count + 1)))
    assert compute_probability(math.log(compute_prior_odds([0, trial_count]))) == expected


@pytest.mark.parametrize("alpha", [0.01, 0.5, 1, 7])
def test_smoothing_with_two_word_vocabulary(tmp_path, alpha):
    spam_filter = train_textbook_filter(
        tmp_path, ham=["yes no no no no"], spam=["yes yes yes no"], alpha=alpha
    )
    [word] = spam_filter.words("yes")
    assert word.ratio == pytest.approx(((3 + alpha) / (4 + 2 * alpha)) / ((1 + alpha) / (5 + 2 * alpha)))


def test_worked_example_of_manual(tmp_path):
    spam_filter = train_textbook_filter(tmp_path, ham=["lunch now"], spam=["win cash", "win cash now"])
    explanation = spam_filter.explain("win lunch win today")
    assert explanation.prior_odds == 3 / 2
    assert [(clue.token, clue.ratio, clue.power) for clue in explanation.clues] == [
        ("win", pytest.approx(2), 2),
        ("lunch", pytest.approx(1 / 3), 1),
    ]
    assert explanation.verdict.probability == pytest.approx(2 / 3)


def test_unknown_tokens_do_not_change_log_odds(small_model):
    plain, padded = (
        small_model.classify(f"cash prize lunch qq {padding}") for padding in ("", "zz yy xx " * 99)
    )
    assert padded.log_odds == pytest.approx(plain.log_odds, abs=1e-12)


def test_extreme_log_odds_do_not_overflow():
    assert [compute_probability(log_odds) for log_odds in (-1e6, 0, 1e6)] == [0, 0.5, 1]


@pytest.mark.parametrize(
    ("ham_count", "spam_count", "expected_odds"),
    [(100, 100, 150), (100, 400, 600), (300, 300, 50), (500, 5000, 100), (1000, 5000, 50), (5000, 50, 50)],
)
def test_spam_threshold_rises_when_ham_is_scarce(ham_count, spam_count, expected_odds):
    metadata = ModelMetadata(site_scope=ScopeMetadata(message_counts=[ham_count, spam_count]))
    assert compute_spam_threshold_odds(metadata) == pytest.approx(expected_odds)
