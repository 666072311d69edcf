import math
from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score, roc_curve

from spamfilter import Filter
from spamfilter.bayes.methods import WeightedMethod
from spamfilter.bayes.parameters import WeightingParameters
from spamfilter.evaluation import protocols
from spamfilter.evaluation.protocols import Evaluator, score_prequential
from spamfilter.evaluation.sampling import assign_quantiles
from spamfilter.model.metadata import ModelMetadata, Settings
from spamfilter.tokens.document import build_documents
from spamfilter.tokens.feature_set import ALL_FEATURES, PLAIN_WORDS
from spamfilter.training.transaction import ModelTransaction
from tests.support import build_mails, generate_messages, run_command, run_json_command, write_mbox

# (1-ROCA)% of the best of bogofilter, CRM114, SpamAssassin, rspamd and scikit-learn.
BEST_PEER = {"spamassassin": 0.078, "enron1": 0.405, "enron2": 0.217, "enron3": 0.159, "modern": 3.043}


@pytest.fixture
def source_arguments(tmp_path):
    arguments = []
    for label in ("ham", "spam"):
        messages = [raw for message_label, raw in generate_messages(300) if message_label == label]
        arguments += [f"--{label}", write_mbox(tmp_path / label, messages)]
    return arguments


def read_scores(path):
    """Return the labels and the log odds in a file written by --scores."""
    rows = [line.split() for line in path.read_text().splitlines()]
    return [row[0] for row in rows], [float(row[1]) for row in rows]


@pytest.mark.parametrize("options", [{}, {"method": "textbook"}, {"ledger_mb": 0.15}])
def test_prequential_scores_match_classify_then_train(options, tmp_path, monkeypatch):
    monkeypatch.setattr(protocols, "CHUNK_SIZE", 70)
    messages = generate_messages(200)
    mails = build_mails([*messages, messages[0], *generate_messages(5, seed=1)])
    spam_filter, expected = Filter(tmp_path / "model", **options), []
    spam_filter.store_settings()
    for mail in mails:
        expected.append(spam_filter.classify(mail))
        spam_filter.learn_all([mail])
    transaction = ModelTransaction(ModelMetadata(Settings(**options)))
    actual = list(score_prequential(build_documents(mails, transaction.method.feature_set), transaction))
    expected_log_odds = [verdict.log_odds for verdict in expected]
    assert [verdict.log_odds for verdict in actual] == pytest.approx(expected_log_odds, abs=1e-9)
    assert [verdict.verdict for verdict in actual] == [verdict.verdict for verdict in expected]


def test_batch_is_scored_before_training():
    documents = build_documents(build_mails(generate_messages(30)), ALL_FEATURES)
    verdicts = score_prequential(documents, ModelTransaction(ModelMetadata()), batch_size=20)
    assert [verdict.log_odds == 0 for verdict in verdicts] == [True] * 20 + [False] * 10


def test_folds_are_stratified_and_keep_duplicates_together():
    messages = generate_messages(100)
    duplicates = [(label, b"Message-ID: 2\n" + raw) for label, raw in messages]
    documents = build_documents(build_mails(messages + duplicates), ALL_FEATURES)
    folds = (assign_quantiles(documents, seed=0) * 5).astype(int)
    assert folds[:100].tolist() == folds[100:].tolist()
    assert np.bincount(folds[::2]).tolist() == np.bincount(folds[1::2]).tolist() == [20] * 5


def test_split_is_independent_of_method():
    suffixes = ["", " !!!", " $5 won't 免费 €"]
    messages = [(label, raw + suffix.encode()) for label, raw in generate_messages(40) for suffix in suffixes]
    default, textbook = (
        assign_quantiles(build_documents(build_mails(messages), feature_set), seed=0).tolist()
        for feature_set in (ALL_FEATURES, PLAIN_WORDS)
    )
    assert default == textbook


def test_cross_validation_is_independent_of_worker_count():
    mails = build_mails(generate_messages(200))
    serial, parallel = (Evaluator(mails, Settings(), workers=count).cross_validate(4) for count in (1, 3))
    assert serial.outcomes == parallel.outcomes


@pytest.mark.parametrize(
    "method",
    [
        WeightedMethod(parameters=WeightingParameters(has_uniform_weights=True)),
        WeightedMethod(parameters=WeightingParameters(min_messages_for_confidence=10**9)),
        WeightedMethod(parameters=WeightingParameters(first_pass_scale=1, second_pass_step=0)),
        WeightedMethod(parameters=WeightingParameters(independent_token_count=1)),
        WeightedMethod(replace(ALL_FEATURES, has_pairs=False)),
    ],
)
def test_ablation_changes_only_its_own_evaluation(method):
    mails = build_mails(generate_messages(120))
    before, ablated, after = (
        Evaluator(mails, Settings(), label_noise_rate=0.1, method=override).cross_validate(2).outcomes
        for override in (None, method, None)
    )
    assert before == after != ablated


def test_default_method_outperforms_peers_on_real_mail(corpora, tmp_path):
    results = {
        name: run_json_command("evaluate", corpora / name / "index", "--scores", tmp_path / name)[0]
        for name in BEST_PEER
    }
    error_ratios = [best / results[name]["one_minus_roca_percent"] for name, best in BEST_PEER.items()]
    assert math.prod(error_ratios) ** (1 / 5) >= 3.5
    assert error_ratios[0] >= 1.35  # the peers read this corpus's untrusted trace headers too
    assert min(error_ratios[1:4]) >= 1.5
    assert error_ratios[4] > 1
    assert all(result["calibration_error"] <= 0.01 for result in results.values() if result["ham"] > 1000)

    def compute_pooled_rate(metric):
        rates = [result[metric] for result in results.values()]
        return sum(rate["count"] for rate in rates) / sum(rate["of"] for rate in rates)

    assert compute_pooled_rate("ham_lost") <= 0.0005
    assert compute_pooled_rate("spam_caught") >= 0.8

    labels, scores = read_scores(tmp_path / "enron1")
    ham_lost, spam_caught, _ = roc_curve(labels, scores, pos_label="spam", drop_intermediate=False)
    enron1 = results["enron1"]
    assert enron1["one_minus_roca_percent"] == pytest.approx(100 * (1 - roc_auc_score(labels, scores)))
    assert enron1["spam_missed_at_strict_cutoff"] == pytest.approx(1 - spam_caught[ham_lost <= 0.001].max())


def test_separate_mailboxes_are_shuffled_and_no_model_is_created(source_arguments, isolated_home):
    [result] = run_json_command("evaluate", *source_arguments)
    assert "shuffled" in result["protocol"]
    assert result["one_minus_roca_percent"] < 1
    assert not list(isolated_home.rglob("*"))


def test_higher_cost_raises_spam_threshold(source_arguments):
    low_cost, high_cost = (
        run_json_command("evaluate", *source_arguments, "--folds", 3, "--cost", cost)[0] for cost in (1, 1e6)
    )
    assert low_cost["spam_caught"]["count"] > high_cost["spam_caught"]["count"]


def test_saved_holdout_model_reproduces_scores(source_arguments, tmp_path):
    model_path, holdout_path, existing_path = (tmp_path / name for name in ("model", "holdout", "existing"))
    holdout_command = ["evaluate", *source_arguments, "--holdout", 0.2, "--save", model_path]
    run_command(*holdout_command, "--scores", holdout_path)
    [result] = run_json_command(
        "evaluate", *source_arguments, "--existing", "--model", model_path, "--scores", existing_path
    )
    holdout_scores, all_scores = (
        {round(score, 8) for score in read_scores(path)[1]} for path in (holdout_path, existing_path)
    )
    assert len(holdout_scores) == 60
    assert holdout_scores < all_scores
    assert "learned 240 of these" in result["protocol"]
    assert b"exists already" in run_command(*holdout_command, status=1).stderr


def test_invalid_evaluation_reports_cause(source_arguments):
    assert b"no spam" in run_command("evaluate", *source_arguments[:2], status=1).stderr
    assert b"too few" in run_command("evaluate", *source_arguments, "--folds", 999, status=2).stderr
    assert (
        b"choose one"
        in run_command("evaluate", *source_arguments, "--folds", 2, "--batch", 2, status=2).stderr
    )
