"""The filter as a scikit-learn estimator."""

import os
import re
from collections.abc import Iterable
from numbers import Number
from typing import Any, Self

import numpy as np
import pandas
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import issparse
from scipy.special import expit, log_expit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_consistent_length, check_is_fitted, column_or_1d

from spamfilter.bayes.formulas import SPAM, Floats
from spamfilter.bayes.methods import MethodName
from spamfilter.classification import classify_messages
from spamfilter.evaluation.observations import ObservationModel
from spamfilter.explanation import Explanation, explain_message
from spamfilter.inputs import MessageInput, is_message, load_cell, load_mail, select_message_column
from spamfilter.inspection.vocabulary import WORD_KEYS, find_top_words
from spamfilter.mail.raw import LABELS, Mail, batch_mails
from spamfilter.model.metadata import Settings
from spamfilter.model.view import UserView
from spamfilter.sources.column_names import HAM_NAME_HINTS, LABEL_WORDS
from spamfilter.store import create_model
from spamfilter.store.memory import MemoryStore

MAX_REPEATED_ROWS = 1_000_000  # that `sample_weight` may add in one call; each takes time and memory
VECTORIZED_INPUT_ERROR = (
    "X must be texts or raw messages, got {}. SpamClassifier tokenizes them itself:"
    " remove the vectorizer, or use MultinomialNB for numeric features"
)


class SpamClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A binary classifier for a list or column of texts or raw messages.

    `pos_label` is the label of spam: by default one that reads as spam, else the last in sorted order.
    `predict` uses a threshold of even odds, as scikit-learn expects, and never returns `unsure`.

    >>> SpamClassifier().fit(["win cash", "team lunch"], ["junk", "ok"]).predict(["cash"]).tolist()
    ['junk']
    """

    def __init__(self, method: MethodName = "weighted", alpha: float = 1.0, pos_label: Any = None) -> None:
        self.method = method
        self.alpha = alpha
        self.pos_label = pos_label

    def fit(self, X: Iterable[Any], y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Train a new model on the messages `X` with the labels `y`. A weight of n counts a row n times."""
        mails, labels, weights = _validate_rows(X, y, sample_weight)
        self._reset_model(labels)
        return self._train_rows(mails, labels, weights)

    def partial_fit(
        self,
        X: Iterable[Any],
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Add rows to the model. The first call needs `classes`, unless its `y` has both labels."""
        mails, labels, weights = _validate_rows(X, y, sample_weight)
        if not hasattr(self, "classes_"):
            if classes is None and len(np.unique(labels)) == 1:
                raise ValueError("y has 1 class, so the first call to partial_fit needs both in classes=")
            self._reset_model(labels if classes is None else classes)
        elif classes is not None and not np.array_equal(np.unique(classes), self.classes_):
            raise ValueError(f"classes={classes!r} is not the same as on the first call: {self.classes_}")
        if unknown_labels := set(labels.tolist()) - set(self.classes_.tolist()):
            raise ValueError(f"y has the labels {unknown_labels}, which are not in classes {self.classes_}")
        return self._train_rows(mails, labels, weights)

    def decision_function(self, X: Iterable[Any]) -> Floats:
        """Return the natural log odds of `classes_[1]` for each message of `X`."""
        log_odds = self._compute_spam_log_odds(X)
        return log_odds if self.pos_label_ == self.classes_[1] else -log_odds

    def predict_proba(self, X: Iterable[Any]) -> Floats:
        return np.asarray(expit(np.outer(self.decision_function(X), [-1, 1])))

    def predict_log_proba(self, X: Iterable[Any]) -> Floats:
        return np.asarray(log_expit(np.outer(self.decision_function(X), [-1, 1])))

    def predict(self, X: Iterable[Any]) -> NDArray[Any]:
        """Return the more probable label for each message of `X`. At even odds, that is the one for ham."""
        is_spam = self._compute_spam_log_odds(X) > 0
        return self._get_ordered_classes()[is_spam.astype(int)]

    def explain(self, message: MessageInput, without: Iterable[str] = ()) -> Explanation:
        """Explain `message` as `Filter.explain` does, with its thresholds: the verdict may be `unsure`."""
        ham_name, spam_name = names = list(map(_format_label, self._get_ordered_classes()))
        explanation = explain_message(
            self._create_view(), load_mail(message), without=without, label_names=(ham_name, spam_name)
        )
        if reason := explanation.verdict.reason:  # such as "the model needs 9 more ham"
            reason = re.sub(r"\b(ham|spam)\b", lambda match: names[match[0] == "spam"], reason)
            explanation.verdict = explanation.verdict._replace(reason=reason)
        return explanation

    def get_top_words(self, count_per_class: int = 15) -> pandas.DataFrame:
        """Return the strongest words for spam, then for ham, each with the `label` that it favors."""
        words = find_top_words(self._create_view(), count_per_class)
        frame = pandas.DataFrame([word.to_dict() for word in words], columns=WORD_KEYS)
        frame.insert(1, "label", self._get_ordered_classes()[[int(word.ratio > 1) for word in words]])
        return frame

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a new model for `Filter` and the commands to `path`. Fractional weights make it read-only."""
        check_is_fitted(self)
        create_model(path, self.model_.build_storable_snapshot())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.two_d_array = True, False
        tags.classifier_tags.multi_class = False
        return tags

    def _reset_model(self, labels: ArrayLike) -> None:
        classes = np.unique(labels)
        if len(classes) > 2:
            raise ValueError(
                f"Only binary classification is supported. y has {len(classes)} classes,"
                f" {classes[:5].tolist()}: use sklearn.multiclass.OneVsRestClassifier(SpamClassifier())"
            )
        if len(classes) < 2:
            raise ValueError(f"y has 1 class with a weight above 0, {classes.tolist()}; it must have 2")
        pos_label = _select_spam_label(classes.tolist(), self.pos_label)
        self.model_ = ObservationModel(Settings(self.method, self.alpha))
        self.classes_, self.pos_label_ = classes, pos_label

    def _train_rows(self, mails: list[Mail], labels: NDArray[Any], weights: Floats) -> Self:
        pairs = zip(mails, labels.tolist(), strict=True)
        labeled_mails = (mail._replace(label=LABELS[label == self.pos_label_]) for mail, label in pairs)
        self.model_.train_rows(labeled_mails, weights.tolist())
        return self

    def _compute_spam_log_odds(self, messages: Iterable[Any]) -> Floats:
        check_is_fitted(self)
        snapshot = self.model_.snapshot
        batches = (classify_messages(snapshot, mails) for mails in batch_mails(_coerce_to_mails(messages)))
        return np.array([verdict.log_odds for verdicts in batches for verdict in verdicts])

    def _get_ordered_classes(self) -> NDArray[Any]:
        """Return the label of ham, then that of spam."""
        check_is_fitted(self)
        return self.classes_ if self.pos_label_ == self.classes_[SPAM] else self.classes_[::-1]

    def _create_view(self) -> UserView:
        check_is_fitted(self)
        store = MemoryStore()
        store.replace_model(self.model_.snapshot)
        return UserView(store, "")


def _select_spam_label(classes: list[Any], pos_label: Any) -> Any:
    if pos_label is not None:
        if pos_label not in classes:
            raise ValueError(f"pos_label={pos_label!r} is not one of the labels {classes}")
        return classes[classes.index(pos_label)]

    def compute_spam_rank(label: Any) -> int:
        name = " ".join(re.findall(r"[^\W_]+", str(label).lower()))
        meaning = "ham" if name in HAM_NAME_HINTS else LABEL_WORDS.get(name)
        return ["ham", None, "spam"].index(meaning)

    return max(reversed(classes), key=compute_spam_rank)


def _format_label(label: object) -> str:
    return str(label) if isinstance(label, str) else f"class {label}"


def _validate_rows(
    messages: Any, y: Any, sample_weight: ArrayLike | None
) -> tuple[list[Mail], NDArray[Any], Floats]:
    """Return the mails, labels and weights of the rows whose weight is not 0."""
    mails = _coerce_to_mails(messages)
    if not mails:
        raise ValueError("X has 0 messages; at least 1 is required")
    if y is None:
        raise ValueError("SpamClassifier requires y to be passed, but the target y is None")
    labels = column_or_1d(y, warn=True)
    if missing_count := int(pandas.isna(labels).sum()):
        raise ValueError(f"Input y contains NaN or None in {missing_count} rows; drop or label them")
    check_classification_targets(labels)
    check_consistent_length(mails, labels)
    weights = np.ones(len(mails)) if sample_weight is None else _validate_weights(sample_weight, len(mails))
    indexes = np.flatnonzero(weights)
    return [mails[index] for index in indexes], labels[indexes], weights[indexes]


def _validate_weights(sample_weight: ArrayLike, row_count: int) -> Floats:
    weights: Floats = check_array(
        sample_weight, ensure_2d=False, dtype=float, ensure_non_negative=True, input_name="sample_weight"
    )
    if weights.shape != (row_count,):
        raise ValueError(f"sample_weight has the shape {weights.shape}, but X has {row_count} messages")
    if not weights.any():
        raise ValueError("sample_weight is zero for every row; at least one weight must be above zero")
    if weights.sum() > row_count + MAX_REPEATED_ROWS:
        raise ValueError(
            f"sample_weight sums to {weights.sum():g}, which would repeat more than {MAX_REPEATED_ROWS:,}"
            " rows; divide it by its mean"
        )
    return weights


def _coerce_to_mails(messages: Any) -> list[Mail]:
    if is_message(messages) or isinstance(messages, os.PathLike):
        raise ValueError(f"X must be a list of messages, not one {type(messages).__name__}")
    if issparse(messages):
        raise ValueError(VECTORIZED_INPUT_ERROR.format("a sparse matrix"))
    # In a plain list, numpy would take a `Mail` or an `EmailMessage` for a row.
    cells = np.asarray(messages, dtype=object).tolist() if hasattr(messages, "__array__") else messages
    rows = [cell if isinstance(cell, list | np.ndarray) else [cell] for cell in cells]
    if any(len(row) and all(map(_is_number, row)) for row in rows):
        raise ValueError(VECTORIZED_INPUT_ERROR.format("numbers"))
    select_message_column(messages)  # its error names the columns of a DataFrame
    if column_counts := {len(row) for row in rows} - {1}:
        raise ValueError(f"X must have one column of messages, got {max(column_counts)}; select one")
    return [load_cell(cell) for [cell] in rows]


def _is_number(value: object) -> bool:
    return isinstance(value, Number) and not pandas.isna(value)
