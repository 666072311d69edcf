import email
import pickle
import re

import joblib
import numpy as np
import pandas
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.class_weight import compute_sample_weight

from spamfilter import Filter, Mail, SpamClassifier, SpamfilterError
from tests.support import generate_messages, run_command

LABELS, MESSAGES = map(np.array, zip(*generate_messages(120), strict=True))
TEXTS = np.array([message.decode().partition("\n\n")[2] for message in MESSAGES])
QUERIES = ["cash prize", "lunch agenda", *TEXTS[:10]]
FRACTIONAL_WEIGHTS = np.random.default_rng(0).uniform(0.05, 3, len(TEXTS))
each_method = pytest.mark.parametrize("method", ["weighted", "textbook"])


@each_method
@pytest.mark.parametrize(("spam_count", "ham_count"), [(9, 1), (1, 9), (90, 10)])
def test_duplicate_rows_are_separate_observations(method, spam_count, ham_count):
    labels = ["spam"] * spam_count + ["ham"] * ham_count
    classifier = SpamClassifier(method).fit(["hello there"] * len(labels), labels)
    expected = (spam_count + 1) / (len(labels) + 2)
    assert classifier.predict_proba(["hello there"])[0, 1] == pytest.approx(expected, abs=0.02)


def test_fit_is_independent_of_row_order():
    labels, texts = zip(*generate_messages(60) * 2, strict=True)
    forward, backward = (SpamClassifier().fit(texts[::step], labels[::step]) for step in (1, -1))
    assert forward.decision_function(["cash lunch"]) == backward.decision_function(["cash lunch"])


def test_explanation_matches_decision_function():
    labels, texts = zip(*generate_messages(60), strict=True)
    classifier = pickle.loads(pickle.dumps(SpamClassifier().fit(texts, labels)))
    explanation = classifier.explain("cash for lunch")
    assert explanation.verdict.log_odds == classifier.decision_function(["cash for lunch"])[0]
    favors_spam = {reason.text: reason.log_factor > 0 for reason in explanation.reasons}
    assert favors_spam == {"cash": True, "lunch": False}


def test_estimator_supports_pipelines_and_model_selection(small_model):
    table = pandas.DataFrame(generate_messages(200), columns=["label", "raw"])
    table["text"] = table.raw.str.decode("ascii")
    classifier = pickle.loads(pickle.dumps(SpamClassifier().fit(table.text, table.label)))
    expected = small_model.classify("cash").probability
    assert classifier.predict_proba(["cash", None])[0, 1] == pytest.approx(expected)
    scores = cross_val_score(SpamClassifier(), list(table.raw), table.label == "spam", scoring="roc_auc")
    assert scores.min() > 0.95
    pipeline = make_pipeline(FunctionTransformer(lambda frame: frame.text), SpamClassifier())
    grid = {"spamclassifier__method": ["weighted", "textbook"], "spamclassifier__alpha": [0.1, 1]}
    assert GridSearchCV(pipeline, grid, cv=3).fit(table, table.label).best_score_ > 0.9


@pytest.mark.parametrize(
    ("ham_label", "spam_label", "pos_label"),
    [
        ("ok", "junk", None),
        ("not_spam", "Junk", None),
        ("legit", "advert", None),
        ("a", "b", None),
        ("b", "a", "a"),
        (-1, 1, None),
        (1, 0, 0),
        (False, True, None),
    ],
)
def test_predict_and_explain_agree_under_any_labels(ham_label, spam_label, pos_label):
    labels = np.where(LABELS == "spam", spam_label, ham_label)
    classifier = SpamClassifier("textbook", pos_label=pos_label).fit(TEXTS, labels)
    assert classifier.pos_label_ == spam_label
    cases = [("cash prize winner " * 5, "spam", spam_label), ("lunch agenda patch", "ham", ham_label)]
    for text, decision, label in cases:
        explanation = classifier.explain(text)
        assert classifier.predict([text]).tolist() == [label]
        assert classifier.classes_[int(classifier.decision_function([text])[0] > 0)] == label
        assert classifier.classes_[classifier.predict_proba([text]).argmax()] == label
        assert explanation.verdict.verdict == decision
        assert re.match(f"This is (class )?{label},", explanation.summary)
        assert not re.search(r"\b(ham|spam)\b", str(explanation))
    assert classifier.predict([""]).tolist() == [ham_label]
    words = classifier.get_top_words(2)
    assert words.label.tolist() == [spam_label] * 2 + [ham_label] * 2
    assert (words.ratio > 1).tolist() == [True, True, False, False]


def test_small_model_explains_its_unsure_verdict_in_its_labels():
    explanation = SpamClassifier().fit(["win cash", "team lunch"], ["junk", "ok"]).explain("cash")
    assert explanation.summary.startswith("The odds favor junk")
    assert "49 more ok and 49 more junk" in explanation.summary


def test_log_probabilities_stay_finite_where_probabilities_underflow():
    classifier = SpamClassifier("textbook").fit(TEXTS, LABELS)
    assert np.exp(classifier.predict_log_proba(QUERIES)) == pytest.approx(classifier.predict_proba(QUERIES))
    text = ["cash " * 2000]
    assert classifier.predict_proba(text)[0, 0] == 0
    assert classifier.predict_log_proba(text)[0, 0] == pytest.approx(-classifier.decision_function(text)[0])


@each_method
@settings(max_examples=10)
@given(weights=st.lists(st.integers(0, 4), min_size=18, max_size=18))
def test_integer_weight_equals_repeating_the_row(method, weights):
    texts, labels, weights = np.tile(TEXTS[:10], 2), LABELS[:20], [1, 1, *weights]
    weighted = SpamClassifier(method).fit(texts, labels, weights)
    repeated = SpamClassifier(method).fit(texts.repeat(weights), labels.repeat(weights))
    assert weighted.decision_function(QUERIES).tolist() == repeated.decision_function(QUERIES).tolist()


@pytest.mark.parametrize(
    "weights",
    [FRACTIONAL_WEIGHTS, compute_sample_weight({"ham": 0.55, "spam": 5.5}, LABELS)],
    ids=["random", "by_class"],
)
def test_textbook_weights_match_multinomial_nb(weights):
    prior_counts = np.array([round(weights[label == LABELS].sum()) + 1 for label in ("ham", "spam")])
    reference = make_pipeline(CountVectorizer(), MultinomialNB(class_prior=prior_counts / prior_counts.sum()))
    reference.fit(TEXTS, LABELS, multinomialnb__sample_weight=weights)
    classifier = SpamClassifier("textbook").fit(TEXTS, LABELS, weights)
    expected = reference.predict_log_proba(QUERIES)
    assert classifier.predict_log_proba(QUERIES) == pytest.approx(expected, abs=1e-5)


@each_method
def test_fractional_weights_decide_between_conflicting_labels(method):
    texts, labels = [*TEXTS, "zebra", "zebra"], [*LABELS, "ham", "spam"]
    for weights, sign in [([0.1, 0.9], 1), ([0.9, 0.1], -1)]:
        classifier = SpamClassifier(method).fit(texts, labels, [1] * len(TEXTS) + weights)
        assert sign * classifier.decision_function(["zebra"])[0] > 0.3


@each_method
def test_class_balancing_weights_give_even_prior_odds(method):
    indexes = [*range(0, 120, 2), 1, 3, 5, 7, 9, 11, 13]
    weights = compute_sample_weight("balanced", LABELS[indexes])
    classifier = SpamClassifier(method).fit(TEXTS[indexes], LABELS[indexes], weights)
    assert classifier.explain("cash").prior_odds == pytest.approx(1, abs=0.03)


@pytest.mark.parametrize("weights", [np.ones(len(TEXTS)), np.r_[np.ones(60), FRACTIONAL_WEIGHTS[60:]]])
def test_textbook_partial_fit_equals_fit(weights):
    texts, classifier = np.tile(TEXTS[:60], 2), SpamClassifier("textbook")
    for indexes in np.split(np.arange(len(texts)), [1, 60, 100]):
        classifier.partial_fit(texts[indexes], LABELS[indexes], ["spam", "ham"], weights[indexes])
    expected = SpamClassifier("textbook").fit(texts, LABELS, weights).decision_function(QUERIES)
    assert classifier.decision_function(QUERIES).tolist() == expected.tolist()


def test_weighted_partial_fit_continues_a_model_and_fit_restarts_it():
    classifier = SpamClassifier().fit(TEXTS[:20], LABELS[:20]).partial_fit(TEXTS[20:], LABELS[20:])
    expected = SpamClassifier().fit(TEXTS, LABELS).decision_function(QUERIES)
    assert classifier.decision_function(QUERIES).tolist() == expected.tolist()
    assert classifier.partial_fit(["zebra"], ["spam"]).predict(["zebra"]).tolist() == ["spam"]
    assert classifier.fit(TEXTS, LABELS).decision_function(QUERIES).tolist() == expected.tolist()


def test_partial_fit_validates_classes():
    with pytest.raises(ValueError, match="classes="):
        SpamClassifier().partial_fit(["cash"], ["spam"])
    classifier = SpamClassifier().partial_fit(["cash"], ["spam"], classes=["ham", "spam"])
    with pytest.raises(ValueError, match=r"'news'.*not in classes"):
        classifier.partial_fit(["cash"], ["news"])
    with pytest.raises(ValueError, match="not the same"):
        classifier.partial_fit(["cash"], ["spam"], classes=["news", "spam"])


@each_method
@pytest.mark.parametrize("weights", [np.arange(120) % 3, FRACTIONAL_WEIGHTS], ids=["integer", "fractional"])
def test_saved_model_has_the_log_odds_of_the_estimator(method, weights, tmp_path):
    labels = np.where(LABELS == "spam", "junk", "ok")
    classifier = SpamClassifier(method, alpha=0.5).fit(MESSAGES, labels, weights)
    classifier.save(path := tmp_path / "model.sqlite")
    with Filter(path) as saved, Filter(":memory:") as imported:
        saved.export(tmp_path / "export.jsonl")
        with (tmp_path / "export.jsonl").open("rb") as file:
            imported.import_(file)
        for model in (saved, imported):
            log_odds = [verdict.log_odds for verdict in model.classify_all(QUERIES)]
            assert log_odds == (-classifier.decision_function(QUERIES)).tolist()
            assert [word.token for word in model.top_words()] == classifier.get_top_words().token.tolist()
        if weights is FRACTIONAL_WEIGHTS:
            with pytest.raises(SpamfilterError, match="read-only"):
                saved.learn("zebra", "spam")
        else:
            assert saved.learn("zebra", "spam").spam == 1
    run_command("info", "--check", "--model", path)
    with pytest.raises(SpamfilterError, match="exists already"):
        classifier.save(path)


def test_estimator_survives_joblib_and_clone(tmp_path):
    classifier = SpamClassifier("textbook", 0.5, "ham").fit(TEXTS, LABELS, FRACTIONAL_WEIGHTS)
    joblib.dump(classifier, tmp_path / "classifier.joblib")
    loaded = joblib.load(tmp_path / "classifier.joblib", mmap_mode="r")
    assert loaded.decision_function(QUERIES).tolist() == classifier.decision_function(QUERIES).tolist()
    assert loaded.partial_fit(["zebra " * 9], ["spam"]).predict(["zebra"]).tolist() == ["spam"]
    assert clone(classifier).get_params() == {"method": "textbook", "alpha": 0.5, "pos_label": "ham"}
    for call in (clone(classifier).explain, clone(classifier).save, clone(classifier).get_top_words):
        with pytest.raises(NotFittedError):
            call("cash")


def test_one_vs_rest_separates_three_classes():
    texts, labels = ["win cash", "team lunch", "weekly digest"] * 3, ["spam", "work", "news"] * 3
    classifier = OneVsRestClassifier(SpamClassifier()).fit(texts, labels)
    assert classifier.predict(["digest", "cash", "lunch"]).tolist() == ["news", "spam", "work"]


def test_pipeline_selects_a_dataframe_column():
    frame = pandas.DataFrame({"text": [*TEXTS[:-1], None], "size": 1}, index=range(500, 380, -1))
    pipeline = make_pipeline(make_column_transformer(("passthrough", ["text"])), SpamClassifier())
    assert pipeline.fit(frame, LABELS).score(frame, LABELS) > 0.95


@pytest.mark.parametrize(
    "convert",
    [
        iter,
        lambda messages: list(map(Mail, messages)),
        lambda messages: list(map(email.message_from_bytes, messages)),
        lambda messages: [[message] for message in messages],
        lambda messages: pandas.DataFrame({"raw": messages}),
    ],
)
def test_containers_of_messages_are_equivalent(convert):
    messages = MESSAGES[:20].tolist()
    expected = SpamClassifier().fit(messages, LABELS[:20]).decision_function(messages)
    classifier = SpamClassifier().fit(convert(messages), LABELS[:20])
    assert classifier.decision_function(convert(messages)).tolist() == expected.tolist()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"X": CountVectorizer().fit_transform(TEXTS[:3])}, "remove the vectorizer"),
        ({"X": np.eye(3)}, "remove the vectorizer"),
        ({"X": pandas.DataFrame(np.eye(3))}, "remove the vectorizer"),
        ({"X": pandas.DataFrame({"text": TEXTS[:3], "label": LABELS[:3]})}, "'text', 'label'.*select one"),
        ({"X": [["a", "b"]] * 3}, "one column"),
        ({"X": "cash"}, "list of messages"),
        ({"X": [], "y": []}, "0 messages"),
        ({"y": ["ham", "spam", "news"]}, "OneVsRestClassifier"),
        ({"y": ["ham", "spam", None]}, "NaN or None in 1"),
        ({"sample_weight": [1, 0, 1]}, "1 class"),
        ({"sample_weight": [1, -1, 1]}, "Negative.*sample_weight"),
        ({"sample_weight": [1, np.nan, 1]}, "sample_weight contains NaN"),
        ({"sample_weight": [1, 1e12, 1]}, "divide it by its mean"),
    ],
)
def test_invalid_input_gets_an_error_with_the_remedy(arguments, message):
    with pytest.raises(ValueError, match=message):
        SpamClassifier().fit(**{"X": TEXTS[:3], "y": LABELS[:3], **arguments})


def test_pos_label_must_be_a_label():
    with pytest.raises(ValueError, match="pos_label='junk'"):
        SpamClassifier(pos_label="junk").fit(TEXTS, LABELS)
