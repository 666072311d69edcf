"""scikit-learn's own estimator checks, which skip an estimator of text unless their numbers become text."""

from functools import partial

import numpy as np
import pytest
from scipy.sparse import issparse
from sklearn.utils.estimator_checks import estimator_checks_generator
from sklearn.utils.validation import validate_data

from spamfilter import SpamClassifier

NUMERIC_CHECKS = {
    # They count the columns of X, and text has one.
    "check_estimators_empty_data_messages",
    "check_n_features_in",
    "check_n_features_in_after_fitting",
    "check_estimators_partial_fit_n_features",
    # They expect an error for a one-dimensional X, which is the shape of text.
    "check_fit1d",
    "check_fit2d_predict1d",
    # They expect an error for certain numbers, and every number gets one.
    "check_complex_data",
    "check_dtype_object",
    "check_estimators_nan_inf",
    "check_array_api_input",
}


def convert_to_texts(matrix):
    """Return a text for each row of `matrix`, with a word for the interval of each value."""
    if issparse(matrix):
        return matrix
    rows = np.asarray(matrix)
    return [
        " ".join(f"column{index}bin{round(2 * float(value)) % 100}" for index, value in enumerate(row))
        for row in (rows if rows.ndim == 2 else rows[:, None])
    ]


class TextAdapter(SpamClassifier):
    """Passes each numeric row to `SpamClassifier` as a text. Its only own check is the column count."""

    def fit(self, X, y, sample_weight=None):
        validate_data(self, X, skip_check_array=True)
        return super().fit(convert_to_texts(X), y, sample_weight)

    def partial_fit(self, X, y, classes=None, sample_weight=None):
        return super().partial_fit(convert_to_texts(X), y, classes, sample_weight)

    def _compute_spam_log_odds(self, messages):
        validate_data(self, messages, reset=False, skip_check_array=True)
        return super()._compute_spam_log_odds(convert_to_texts(messages))

    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = True
        return tags


def get_check_name(check):
    return get_check_name(check.func) if isinstance(check, partial) else check.__name__


@pytest.mark.parametrize(
    ("estimator", "check"),
    [
        pytest.param(estimator, check, id=f"{method}-{get_check_name(check)}")
        for method in ("weighted", "textbook")
        for estimator, check in estimator_checks_generator(TextAdapter(method))
        if get_check_name(check) not in NUMERIC_CHECKS
    ],
)
def test_estimator_check_passes_on_text(estimator, check):
    check(estimator)
