import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest
from sklearn.metrics import roc_auc_score

from spamfilter.evaluation.metrics import Proportion, compute_one_minus_roca

SCORES = st.lists(st.integers(-5, 5).map(float), min_size=1).map(np.sort)


@given(SCORES, SCORES)
def test_roc_area_matches_scikit_learn(ham, spam):
    area = roc_auc_score([0] * len(ham) + [1] * len(spam), np.concatenate([ham, spam]))
    assert compute_one_minus_roca(ham, spam) == pytest.approx(1 - area)


@pytest.mark.parametrize(("event_count", "total"), [(0, 10), (4, 4150), (10, 10)])
def test_wilson_interval_matches_scipy(event_count, total):
    actual = Proportion(event_count, total).to_dict()
    expected = binomtest(event_count, total).proportion_ci(method="wilson")
    assert (actual["low"], actual["high"]) == pytest.approx(tuple(expected), abs=1e-6)
