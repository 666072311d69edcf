"""The two methods. They differ in their features, their powers, and whether samples have fitted weights."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Literal, override

import numpy as np

from spamfilter.bayes import formulas
from spamfilter.bayes.classifier import Counts, NaiveBayes, Totals
from spamfilter.bayes.formulas import Floats
from spamfilter.bayes.parameters import DEFAULT_PARAMETERS, WEIGHT_SCALE, WeightingParameters
from spamfilter.tokens.feature_set import ALL_FEATURES, PLAIN_WORDS, FeatureSet
from spamfilter.tokens.matrix import DocumentTermMatrix

MethodName = Literal["weighted", "textbook"]  # no `type` statement: typer and `get_args` need the Literal


@dataclass(frozen=True)
class Method(ABC):
    feature_set: FeatureSet
    parameters: WeightingParameters = DEFAULT_PARAMETERS
    weight_scale: int = 1  # counts are integers in units of 1 / weight_scale, so forgetting is exact

    def build_classifier(
        self, totals: Totals, counts: Counts, alpha: float, prior: float | None = None
    ) -> NaiveBayes:
        """Build a classifier that uses, and updates, `totals` and `counts`. `alpha` is unscaled."""
        return NaiveBayes(
            totals, counts, alpha * self.weight_scale, self.compute_powers, prior, self.parameters
        )

    @abstractmethod
    def compute_powers(self, matrix: DocumentTermMatrix, log_ratios: Floats, known_counts: Counts) -> Floats:
        """Compute power(t) for each element of `matrix`. `known_counts` is each row's known token count."""


@dataclass(frozen=True)
class WeightedMethod(Method):
    """Each weight depends on the other samples, so it needs refits, and those need a bounded training set."""

    feature_set: FeatureSet = ALL_FEATURES
    weight_scale: int = WEIGHT_SCALE

    @override
    def compute_powers(self, matrix: DocumentTermMatrix, log_ratios: Floats, known_counts: Counts) -> Floats:
        discounts = formulas.compute_length_discount(known_counts, self.parameters.independent_token_count)
        return formulas.compute_power(log_ratios, matrix.repeat_by_row(discounts))


@dataclass(frozen=True)
class TextbookMethod(Method):
    """Every message, and every occurrence of a word, counts once."""

    feature_set: FeatureSet = PLAIN_WORDS

    @override
    def compute_powers(self, matrix: DocumentTermMatrix, log_ratios: Floats, known_counts: Counts) -> Floats:
        return np.asarray(matrix.data, float)


METHODS: frozendict[MethodName, Method] = frozendict(
    {"weighted": WeightedMethod(), "textbook": TextbookMethod()}
)
