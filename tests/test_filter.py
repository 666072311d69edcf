import math
import pickle
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.corpora import read_stream
from spamfilter import Filter, Mail, SpamfilterError
from spamfilter.errors import NoModelError
from spamfilter.evaluation.protocols import cache_features, score_documents
from spamfilter.model.metadata import ModelMetadata, Settings
from spamfilter.tokens.document import build_documents
from spamfilter.tokens.feature_set import ALL_FEATURES
from spamfilter.training.operations import train_documents
from spamfilter.training.transaction import ModelTransaction
from tests.support import build_mails, generate_messages

NEW_MESSAGE = b"Subject: new\n\ncash lunch zeppelin"


def compute_error_percent(spamfilter, pairs):
    """Return the percentage of `pairs` whose log odds have the errors sign."""
    verdicts = spamfilter.classify_all(raw for _, raw in pairs)
    errors = [
        (verdict.log_odds > 0) != (label == "spam")
        for verdict, (label, _) in zip(verdicts, pairs, strict=True)
    ]
    return 100 * sum(errors) / len(errors)


def select_label(label, pairs):
    return [pair for pair in pairs if pair[0] == label]


def test_retraining_counts_once_and_other_label_moves(small_model):
    assert small_model.learn(NEW_MESSAGE, "ham").ham == 1
    metadata = small_model.metadata
    assert small_model.learn(NEW_MESSAGE.replace(b"\n", b"\r\n"), "ham").known == 1
    assert small_model.metadata == metadata
    assert small_model.learn(NEW_MESSAGE, "spam").moved == 1
    assert small_model.metadata.totals.message_counts == [100, 101]
    assert small_model.words("zeppelin")[0].ham_count == 0


def test_forget_undoes_learn(small_model):
    before = small_model.table()
    small_model.learn(NEW_MESSAGE, "spam")
    assert not small_model.table().equals(before)
    assert small_model.forget(NEW_MESSAGE)
    assert not small_model.forget(NEW_MESSAGE)
    assert small_model.table().equals(before)


@settings(max_examples=25)
@given(
    st.sampled_from(["weighted", "textbook"]),
    st.lists(st.tuples(st.sampled_from(["ham", "spam", "forget"]), st.integers(0, 29)), max_size=25),
)
def test_forgetting_all_samples_leaves_empty_model(method, history):
    pairs = generate_messages(30)
    with (
        tempfile.TemporaryDirectory() as directory,
        Filter(Path(directory) / "model", method=method) as spamfilter,
    ):
        spamfilter.learn_all(build_mails(pairs[:24]))
        expected = {raw: label for label, raw in pairs[:24]}
        for action, index in history:
            raw = pairs[index][1]
            if action == "forget":
                assert spamfilter.forget(raw) == bool(expected.pop(raw, None))
            else:
                spamfilter.learn(raw, action)
                expected[raw] = action
        ids = {spamfilter.compute_message_id(raw): label for raw, label in expected.items()}
        assert spamfilter.get_labels(ids) == ids
        spamfilter.forget_ids(ids)
        has_contacts = spamfilter.metadata.has_contacts  # once set by a rescue, it stays set
        assert spamfilter.metadata == ModelMetadata(Settings(method), has_contacts=has_contacts)
        assert spamfilter.table().empty


def test_classify_accepts_bytes_text_and_mail(small_model):
    forms = (NEW_MESSAGE, NEW_MESSAGE.decode(), Mail(NEW_MESSAGE))
    assert len({small_model.classify(form) for form in forms}) == 1
    assert pickle.loads(pickle.dumps(small_model.classify(NEW_MESSAGE))) == small_model.classify(NEW_MESSAGE)


def test_invalid_arguments_raise_clear_compute_error_percent(small_model):
    with pytest.raises(SpamfilterError, match="'ham' or 'spam'"):
        small_model.learn(NEW_MESSAGE, "junk")
    with pytest.raises(TypeError, match="many messages"):
        small_model.classify_all("hello")
    with pytest.raises(SpamfilterError, match="between 0 and 1"):
        small_model.classify(NEW_MESSAGE, prior=1)
    with pytest.raises(SpamfilterError, match="keeps the method"):
        Filter(small_model.path, method="textbook").learn(NEW_MESSAGE, "ham")
    with pytest.raises(SpamfilterError, match="read-only"):
        Filter("demo").learn(NEW_MESSAGE, "ham")


def test_message_without_clues_is_unsure_for_any_prior(small_model):
    assert small_model.classify("zeppelin", prior=0.9999).verdict == "unsure"


def test_public_corpus_does_not_make_model_ready_for_live_mail(tmp_path):
    spamfilter, spam = Filter(tmp_path / "model"), generate_messages(2, seed=9)[1][1]
    spamfilter.learn_all(mail._replace(public=True) for mail in build_mails(generate_messages(200)))
    assert spamfilter.classify(spam).verdict == "spam"
    assert "too old" in spamfilter.classify(spam, live=True).reason
    assert "too old" in Filter("demo").classify(spam, live=True).reason
    spamfilter.learn_all(build_mails(generate_messages(100, seed=1)))
    assert spamfilter.classify(spam, live=True).verdict == "spam"


def test_training_set_is_bounded_and_keeps_both_classes(tmp_path):
    spamfilter = Filter(tmp_path / "model", ledger_mb=0.3)
    evicted_count = sum(
        spamfilter.learn_all(build_mails(select_label(label, generate_messages(3000)))).left
        for label in ("spam", "ham")
    )
    summary = spamfilter.info()
    assert summary["ledger_used_mb"] <= 0.3
    assert summary["ham"] + summary["spam"] == 3000 - evicted_count == len(spamfilter.get_samples())
    assert min(summary["ham"], summary["spam"]) > 100
    assert compute_error_percent(spamfilter, generate_messages(200, seed=1)) < 2


def test_textbook_model_never_evicts(tmp_path):
    spamfilter = Filter(tmp_path / "model", method="textbook", ledger_mb=0.1)
    assert spamfilter.learn_all(build_mails(generate_messages(500))).left == 0
    assert spamfilter.metadata.totals.message_counts == [250, 250]


@pytest.mark.parametrize("method", ["weighted", "textbook"])
def test_clues_sum_to_log_odds_on_real_mail(method, public_stream, corpora, tmp_path):
    spamfilter = Filter(tmp_path / "model", method=method)
    spamfilter.learn_all(build_mails(public_stream[:1000]))
    held_out = build_mails(public_stream[1000:1150] + read_stream(corpora / "modern")[:50])
    for mail, verdict in zip(held_out, spamfilter.classify_all(held_out), strict=True):
        explanation = spamfilter.explain(mail)
        product = math.log(explanation.prior_odds) + sum(
            clue.power * math.log(clue.ratio) for clue in explanation.clues
        )
        assert explanation.verdict == verdict
        assert product == pytest.approx(verdict.log_odds, abs=1e-9)
        assert spamfilter.explain(mail, most=2).get_top_clues(2) == explanation.get_top_clues(2)


def test_results_are_independent_of_worker_count(public_stream, tmp_path):
    results = []
    for workers in (1, 2, 3):
        spamfilter = Filter(tmp_path / f"model{workers}", workers=workers)
        spamfilter.learn_all(build_mails(public_stream[:2000]))
        results.append(
            (
                [sample.weight for sample in spamfilter.get_samples()],
                list(spamfilter.classify_all(build_mails(public_stream[2000:3500]))),
            )
        )
    assert results[0] == results[1] == results[2]


def test_incremental_training_by_class_matches_mixed_batch(public_stream, tmp_path):
    training, held_out = public_stream[:1500], public_stream[4000:]
    mixed = Filter(tmp_path / "mixed")
    mixed.learn_all(build_mails(training))

    # In memory, for speed. The prequential tests show that a model file gives the same results.
    documents = build_documents(
        build_mails(select_label("ham", training) + select_label("spam", training) + held_out), ALL_FEATURES
    )
    transaction = ModelTransaction(ModelMetadata())
    cache_features(transaction, documents)
    for document in documents[:1500]:
        train_documents(transaction, [document])
    verdicts = score_documents(transaction, documents[1500:])
    errors = [
        (verdict.log_odds > 0) != (label == "spam")
        for verdict, (label, _) in zip(verdicts, held_out, strict=True)
    ]
    assert 100 * sum(errors) / len(errors) == pytest.approx(compute_error_percent(mixed, held_out), abs=1)


@pytest.mark.parametrize(("ham", "spam"), [(30, 1000), (100, 1000), (200, 1000), (300, 1500), (100, 400)])
def test_imbalanced_training_loses_at_most_one_percent_of_ham(ham, spam, public_stream, tmp_path):
    spamfilter, all_ham = Filter(tmp_path / "model"), select_label("ham", public_stream)
    spamfilter.learn_all(build_mails(all_ham[:ham] + select_label("spam", public_stream)[:spam]))
    verdicts = list(spamfilter.classify_all(build_mails(all_ham[-2000:])))
    assert sum(verdict.verdict == "spam" for verdict in verdicts) <= 20
    assert ham >= min(spam / 4, 300) or "more ham" in verdicts[0].reason


def test_hundred_samples_per_class_give_useful_verdicts(public_stream, tmp_path):
    spamfilter, ham, spam = (
        Filter(tmp_path / "model"),
        select_label("ham", public_stream),
        select_label("spam", public_stream),
    )
    spamfilter.learn_all(build_mails(ham[:100] + spam[:100]))
    ham_decisions, spam_decisions = (
        [verdict.verdict for verdict in spamfilter.classify_all(build_mails(pairs[-1000:]))]
        for pairs in (ham, spam)
    )
    assert ham_decisions.count("spam") <= 5
    assert ham_decisions.count("ham") > 850
    assert spam_decisions.count("spam") > 600


def test_correction_changes_verdict(public_stream, corpora, tmp_path):
    spamfilter, corrections = Filter(tmp_path / "model"), []
    spamfilter.learn_all(build_mails(public_stream[:600]))
    for label, raw in (
        read_stream(corpora / "modern") + read_stream(corpora / "enron1")[:1500] + public_stream[600:2000]
    ):
        sign = 1 if label == "spam" else -1
        if sign * spamfilter.classify(raw).log_odds <= 0 and raw.split() != [b"Subject:"]:  # has no token
            spamfilter.learn(raw, label)
            corrections.append(sign * spamfilter.classify(raw).log_odds > 0)
    assert len(corrections) > 100
    assert sum(corrections) >= 0.99 * len(corrections)


def test_spam_threshold_rises_when_ham_is_scarce(small_model):
    def classify_at_odds(odds):
        prior = odds / math.exp(small_model.classify("cash", prior=0.5).log_odds)
        return small_model.classify("cash", prior=prior / (1 + prior)).verdict

    assert [classify_at_odds(odds) for odds in (0.24, 0.26, 149, 151)] == ["ham", "unsure", "unsure", "spam"]
    small_model.learn_all(build_mails(generate_messages(400, seed=1)))
    assert [classify_at_odds(odds) for odds in (49, 51)] == ["unsure", "spam"]


def test_correction_overrides_known_words_and_can_be_repeated(small_model):
    message = "cash prize winner cheap pills lottery bonus"
    small_model.learn(message, "ham")
    assert small_model.classify(message).log_odds < 0
    for word in ("click", "offer", "urgent"):
        small_model.learn(f"{message} {word}", "spam")
    assert small_model.classify(message).log_odds > 0
    assert small_model.learn(message, "ham").known == 1
    assert small_model.classify(message).log_odds < 0


def test_open_fails_without_model_and_creates_nothing(small_model, tmp_path):
    assert small_model.open() is small_model
    with pytest.raises(NoModelError):
        Filter(tmp_path / "missing" / "model").open()
    assert not (tmp_path / "missing").exists()


def test_readiness_agrees_with_summary(small_model, tmp_path):
    small = Filter(tmp_path / "small")
    small.learn_all(mail._replace(public=True) for mail in build_mails(generate_messages(20)))
    spamfilters = [small_model, Filter("demo"), small]
    assert [spamfilter.get_readiness().is_ready for spamfilter in spamfilters] == [True, False, False]
    for spamfilter in spamfilters:
        summary = spamfilter.summary()
        assert spamfilter.get_readiness() == (summary["live"], summary["reason"])
        assert spamfilter.get_readiness(live=False).is_ready == summary["ready"]
