import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from spamfilter.bayes.classifier import Totals, create_zero_counts
from spamfilter.bayes.methods import WeightedMethod
from spamfilter.bayes.parameters import MAX_WEIGHT
from spamfilter.model.metadata import Settings
from spamfilter.model.samples import SAMPLE_OVERHEAD_BYTES
from spamfilter.tokens.matrix import SparseRow


def build_row(columns):
    return SparseRow(np.array(sorted(columns), np.int32), None)


def build_empty_classifier(token_count=10):
    return WeightedMethod().build_classifier(Totals(), create_zero_counts(token_count), alpha=1)


WEIGHTED_ROWS = st.lists(
    st.tuples(st.sets(st.integers(0, 9)).map(build_row), st.integers(0, 1), st.integers(0, 999))
)


@given(WEIGHTED_ROWS)
def test_subtracting_rows_inverts_adding_them(weighted_rows):
    classifier = build_empty_classifier()
    for sign in (1, -1):
        for row, label, weight in weighted_rows:
            classifier.add_rows([(row, label, weight)], sign)
            assert classifier.totals.token_counts == classifier.counts.sum(axis=0).tolist()
            assert classifier.totals.vocabulary_size == classifier.counts.any(axis=1).sum()
    assert classifier.totals == Totals()


@given(WEIGHTED_ROWS)
def test_batch_operations_match_single_row_operations(weighted_rows):
    batched, sequential = build_empty_classifier(), build_empty_classifier()
    batched.add_rows(weighted_rows, +1)
    for weighted_row in weighted_rows:
        sequential.add_rows([weighted_row], +1)
    assert (batched.totals, batched.counts.tolist()) == (sequential.totals, sequential.counts.tolist())
    rows = [row for row, _, _ in weighted_rows]
    expected_scores = [sequential.compute_score(row)[:2] for row in rows]
    assert [score[:2] for score in batched.compute_scores(rows)] == expected_scores
    batched.add_rows(weighted_rows, -1)
    assert batched.totals == Totals()


def test_largest_training_set_at_max_weight_does_not_overflow():
    sample_count = Settings(ledger_mb=10_000).max_training_set_bytes // SAMPLE_OVERHEAD_BYTES
    classifier = build_empty_classifier(1)
    classifier.add_rows([(build_row([0]), 1, sample_count * MAX_WEIGHT)], +1)
    assert classifier.counts.tolist() == [[0, sample_count * MAX_WEIGHT]]
