"""A model's settings and aggregate statistics."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Annotated, Any, Self

import msgspec
from msgspec import UNSET, Meta, UnsetType, field

from spamfilter.bayes.classifier import CountPair, Counts, NaiveBayes, Totals
from spamfilter.bayes.formulas import HAM, SPAM
from spamfilter.bayes.methods import METHODS, Method, MethodName, WeightedMethod
from spamfilter.bayes.parameters import DEFAULT_PARAMETERS
from spamfilter.bayes.samples import Selection
from spamfilter.errors import SettingError
from spamfilter.model.samples import PUBLIC_SCOPE, SITE_SCOPE, TrainingSample, group_by_scope

# Of each user's samples of a class, at most this many count toward readiness and the threshold for others.
MAX_PEER_SAMPLES = 20
MAX_SPAM_PER_HAM = 4  # of presumed spam; beyond it, new kinds of ham look like spam

Fraction = Annotated[float, Meta(gt=0, lt=1)]


@dataclass(frozen=True)
class Settings:
    """The field names are documented keywords and stored keys."""

    method: MethodName = "weighted"
    alpha: float = 1.0
    cost: float = 50.0  # of a false positive, in false negatives
    ledger_mb: float = 80.0  # the size limit of the training set
    site_user: str = ""  # a user whose samples are fitted as the site's

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise SettingError(f"method must be {' or '.join(METHODS)}, got {self.method!r}")
        if not 1e-9 <= self.alpha <= 1e9:
            raise SettingError(f"alpha must be a number above 0 (from 1e-9 to 1e9), got {self.alpha}")
        if not 1 <= self.cost < math.inf:
            raise SettingError(f"cost must be a finite number of at least 1, got {self.cost}")
        if not 0.1 <= self.ledger_mb <= 10_000:
            raise SettingError(f"ledger_mb (--ledger-mb) must be from 0.1 to 10,000 MB, got {self.ledger_mb}")

    def with_overrides(self, **overrides: Any) -> Self:
        """Return a copy with those `overrides` that are not None."""
        return replace(self, **{name: value for name, value in overrides.items() if value is not None})

    def get_method(self) -> Method:
        return METHODS[self.method]

    def get_fitted_scope(self, scope: str) -> str:
        """Return the scope in which the samples of `scope` are fitted. The textbook method pools users."""
        is_pooled = scope == self.site_user or not (self.is_weighted or scope == PUBLIC_SCOPE)
        return SITE_SCOPE if is_pooled else scope

    def group_samples(self, samples: Iterable[TrainingSample]) -> dict[str, list[TrainingSample]]:
        """Group `samples` by the scope in which they are fitted, in the order of the scopes' names."""
        groups = group_by_scope(samples)
        for scope in [scope for scope in groups if self.get_fitted_scope(scope) != scope]:
            groups.setdefault(SITE_SCOPE, []).extend(groups.pop(scope))
        return dict(sorted(groups.items()))

    @property
    def is_weighted(self) -> bool:
        """Whether sample weights depend on each other. Refitting them requires a bounded training set."""
        return isinstance(self.get_method(), WeightedMethod)

    @property
    def max_training_set_bytes(self) -> int:
        return int(self.ledger_mb * 1e6)


def _create_zero_pair() -> list[int]:
    return [0, 0]


class ScopeMetadata(msgspec.Struct, forbid_unknown_fields=True):
    """Statistics of a scope's samples. Each list is ham, then spam. The field names are stored keys."""

    sample_counts: CountPair = field(default_factory=_create_zero_pair)
    # The next four exclude near-duplicates.
    message_counts: CountPair = field(default_factory=_create_zero_pair)
    correction_counts: CountPair = field(default_factory=_create_zero_pair)
    explicit_counts: CountPair = field(default_factory=_create_zero_pair)
    counts_at_refit: CountPair = field(default_factory=_create_zero_pair)
    suspect_label_count: int = 0
    size_bytes: int = 0
    public_credibility: Annotated[float, Meta(gt=0, le=1)] = (
        1.0  # the factor on the public corpus's counts, as the scope below has them
    )

    def copy(self) -> Self:
        return msgspec.convert(msgspec.to_builtins(self), type(self))

    def count_samples(self, samples: Iterable[TrainingSample], sign: int) -> None:
        for sample in samples:
            self.sample_counts[sample.label] += sign
            self.suspect_label_count += sign * sample.is_suspect_label
            self.size_bytes += sign * sample.size_bytes
            if not sample.is_near_duplicate:
                self.message_counts[sample.label] += sign
                self.correction_counts[sample.label] += sign * sample.is_correction
                self.explicit_counts[sample.label] += sign * (sample.selection == Selection.EXPLICIT)

    @property
    def presumed_counts(self) -> list[int]:
        return [self.message_counts[label] - self.correction_counts[label] for label in (HAM, SPAM)]

    @property
    def peer_counts(self) -> list[int]:
        """How many of a user's samples count for the others."""
        return [min(count, MAX_PEER_SAMPLES) for count in self.message_counts]


class ModelMetadata(msgspec.Struct, eq=False, forbid_unknown_fields=True):
    """Each list has one item per class: ham, then spam. The encoded names are the stored format."""

    settings: Settings = Settings()
    totals: Totals = field(default_factory=Totals)  # of the shared counts
    public_scope: ScopeMetadata = field(default_factory=ScopeMetadata)
    site_scope: ScopeMetadata = field(default_factory=ScopeMetadata)
    user_scopes: ScopeMetadata = field(default_factory=ScopeMetadata)  # summed over all users
    peer_counts: CountPair = field(default_factory=_create_zero_pair)  # summed over all users
    evicted_counts: CountPair = field(name="departed", default_factory=_create_zero_pair)  # the site's
    label_noise_rates: Annotated[list[Fraction], Meta(min_length=2, max_length=2)] = field(
        name="error_rates", default_factory=lambda: [DEFAULT_PARAMETERS.min_noise_rate] * 2
    )
    is_refit_pending: bool = False
    is_read_only: bool = field(name="sealed", default=False)  # has no training set
    # Overrides the method's, in a read-only model of fractional counts. It is stored only if it is set.
    weight_scale: Annotated[int, Meta(ge=1, le=2**32)] | UnsetType = UNSET
    has_contacts: bool = False
    allowlists: dict[str, list[str]] = {}  # by scope
    # The rest is not stored, and `==` ignores it.
    revision: str = ""  # assigned by the store on each change
    user: str = ""  # in a user's view
    own_scope: ScopeMetadata = field(default_factory=ScopeMetadata)  # in a user's view

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ModelMetadata) and self.to_dict() == other.to_dict()

    @classmethod
    def from_dict(cls, values: dict[str, Any]) -> Self:
        return msgspec.convert(values, cls)

    def to_dict(self) -> dict[str, Any]:
        values = msgspec.to_builtins(self)
        return {
            name: value for name, value in values.items() if name not in ("revision", "user", "own_scope")
        }

    @property
    def scopes(self) -> tuple[ScopeMetadata, ...]:
        return self.public_scope, self.site_scope, self.user_scopes

    @property
    def sample_counts(self) -> list[int]:
        """The size of the whole training set."""
        return add_pairs(*(scope.sample_counts for scope in self.scopes))

    @property
    def suspect_label_count(self) -> int:
        return sum(scope.suspect_label_count for scope in self.scopes)

    @property
    def training_set_bytes(self) -> int:
        return sum(scope.size_bytes for scope in self.scopes)

    @property
    def other_user_counts(self) -> list[int]:
        """How many samples of other users count in this view."""
        return [self.peer_counts[label] - self.own_scope.peer_counts[label] for label in (HAM, SPAM)]

    @property
    def evidence_counts(self) -> list[int]:
        """How many samples this view has learned from: those of its prior, and the users' others."""
        return add_pairs(self.totals.message_counts, self.own_scope.correction_counts, self.other_user_counts)

    @property
    def visible_scopes(self) -> list[str]:
        """The scopes whose contacts and allowlists apply to this view, the user's first."""
        return list(dict.fromkeys([self.user or SITE_SCOPE, SITE_SCOPE, self.settings.site_user]))

    @property
    def allowlist(self) -> set[str]:
        return {entry for scope in self.visible_scopes for entry in self.allowlists.get(scope, ())}

    @property
    def method(self) -> Method:
        method = self.settings.get_method()
        return method if self.weight_scale is UNSET else replace(method, weight_scale=self.weight_scale)

    def build_classifier(
        self, counts: Counts, prior: float | None = None, method: Method | None = None
    ) -> NaiveBayes:
        """Return a classifier that shares `counts` and the totals. `method` overrides the stored one."""
        if prior is not None and not 0 < prior < 1:
            raise SettingError(f"prior must be a spam probability between 0 and 1, such as 0.2, got {prior}")
        return (method or self.method).build_classifier(self.totals, counts, self.settings.alpha, prior)


def add_pairs(*pairs: list[int]) -> list[int]:
    """Sum `pairs` class by class."""
    return [sum(pair[HAM] for pair in pairs), sum(pair[SPAM] for pair in pairs)]
