"""The storage interface. A store only stores: it neither tokenizes nor fits weights."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple, Protocol

from spamfilter.bayes.classifier import Counts, Totals
from spamfilter.errors import NoModelError
from spamfilter.model.count_table import EMPTY_TABLE, CountTable
from spamfilter.model.metadata import ModelMetadata, ScopeMetadata
from spamfilter.model.samples import SampleKey, TrainingSample
from spamfilter.tokens.tokenizer import Keys

type FlagMap = Mapping[int, int]  # by 63-bit hash; a value of 0 is the same as none
type FlagLookup = Callable[[Iterable[int]], FlagMap]
type DocumentFrequency = tuple[str, int, int]  # a token, and how many ham and spam messages have it

NO_FLAGS: FlagMap = frozendict()


class ScopeCounts(NamedTuple):
    """What a user adds to the shared counts in their own view; or the public corpus's part of them."""

    metadata: ScopeMetadata
    totals: Totals  # its vocabulary is the tokens that were not shared when they were added
    count_table: CountTable

    @property
    def is_empty(self) -> bool:
        return not any(self.metadata.sample_counts)


EMPTY_SCOPE = ScopeCounts(ScopeMetadata(), Totals(), EMPTY_TABLE)
NO_SCOPES: Mapping[str, ScopeCounts] = frozendict()


class ModelReader(Protocol):
    """The part of a model that classification needs."""

    @property
    def metadata(self) -> ModelMetadata: ...

    def get_counts(self, token_keys: Keys) -> tuple[ModelMetadata, Counts]:
        """Return the metadata and the counts of `token_keys`, both of one revision."""

    def get_contacts(self, hashes: Iterable[int]) -> FlagMap: ...


class ScopeReader(ModelReader, Protocol):
    """The part of a model that a user's view needs."""

    def get_scope_counts(self, scope: str) -> ScopeCounts:
        """Return the counts of `scope`, empty if it has none. Called for each message, so it must be fast."""


class SampleReader(ScopeReader, Protocol):
    """The part of a model that training needs."""

    def get_samples(
        self,
        keys: Iterable[SampleKey] | None = None,
        with_text: bool = True,
        scope: str | None = None,
        only_weighted: bool = False,
    ) -> list[TrainingSample]:
        """Return samples in training order, filtered by `keys` and `scope`. `with_text` is slower.

        `only_weighted` selects those of `scope` that have a weight in the shared counts.
        """

    def get_tombstones(self, hashes: Iterable[int] | None) -> FlagMap:
        """Return the tombstones under `hashes`, or all if it is None."""


class ModelSnapshot(NamedTuple):
    """A model at one revision: a picklable `SampleReader`."""

    metadata: ModelMetadata
    count_table: CountTable = EMPTY_TABLE
    samples: Sequence[TrainingSample] = ()
    tombstones: FlagMap = NO_FLAGS
    contacts: FlagMap = NO_FLAGS
    document_frequencies: Sequence[DocumentFrequency] = ()  # only if read-only, and so without samples
    scope_counts: Mapping[str, ScopeCounts] = NO_SCOPES

    def get_counts(self, token_keys: Keys) -> tuple[ModelMetadata, Counts]:
        return self.metadata, self.count_table.get_counts(token_keys)

    def get_contacts(self, hashes: Iterable[int]) -> FlagMap:
        return select_flags(self.contacts, hashes)

    def get_scope_counts(self, scope: str) -> ScopeCounts:
        return self.scope_counts.get(scope, EMPTY_SCOPE)

    def get_samples(
        self,
        keys: Iterable[SampleKey] | None = None,
        with_text: bool = True,
        scope: str | None = None,
        only_weighted: bool = False,
    ) -> list[TrainingSample]:
        key_set = None if keys is None else set(keys)
        samples = [sample for sample in self.samples if key_set is None or sample.key in key_set]
        samples = select_samples(samples, scope, only_weighted)
        return samples if with_text else [sample._replace(normalized_text=b"") for sample in samples]

    def get_tombstones(self, hashes: Iterable[int] | None) -> FlagMap:
        return self.tombstones if hashes is None else select_flags(self.tombstones, hashes)

    def merge_changes(self, changes: ChangeSet) -> ModelSnapshot:
        """Return the snapshot that `changes` lead to."""
        removed_keys = set(changes.removed_keys)
        samples = {sample.key: sample for sample in self.samples if sample.key not in removed_keys}
        samples |= {sample.key: sample for sample in (*changes.updated_samples, *changes.added_samples)}
        tombstones, contacts = (
            {**self.tombstones, **changes.tombstones},
            {**self.contacts, **changes.contacts},
        )
        scope_counts = {**self.scope_counts, **changes.scope_counts}
        base_counts = EMPTY_TABLE if changes.replaces_all_counts else self.count_table
        return self._replace(
            metadata=changes.metadata,
            count_table=base_counts.merge(changes.count_table),
            samples=list(samples.values()),
            tombstones=select_flags(tombstones, tombstones),
            contacts=select_flags(contacts, contacts),
            scope_counts={scope: counts for scope, counts in scope_counts.items() if not counts.is_empty},
        )


class ChangeSet(NamedTuple):
    """The difference between two consecutive revisions of a model."""

    metadata: ModelMetadata  # the new values, with the base revision
    count_table: CountTable = EMPTY_TABLE  # the new counts of the changed tokens
    replaces_all_counts: bool = False  # all other tokens' counts become zero
    removed_keys: Sequence[SampleKey] = ()  # applied before `added_samples`
    added_samples: Sequence[TrainingSample] = ()  # appended
    updated_samples: Sequence[TrainingSample] = ()  # these keep their position and their text
    tombstones: FlagMap = NO_FLAGS
    contacts: FlagMap = NO_FLAGS
    scope_counts: Mapping[str, ScopeCounts] = NO_SCOPES  # whole records; an empty one deletes the scope's
    # For some of `scope_counts`, what was added to the count table. A store may write only that.
    scope_increments: Mapping[str, CountTable] = frozendict()

    @property
    def is_empty(self) -> bool:
        """Whether nothing but the metadata can differ."""
        samples = self.removed_keys or self.added_samples or self.updated_samples
        counts = self.replaces_all_counts or len(self.count_table.keys) or self.scope_counts
        return not (samples or counts or self.tombstones or self.contacts)


class Store(SampleReader, Protocol):
    """Each call sees one revision. Reading a missing model raises `NoModelError`."""

    name: str  # for display

    def read_snapshot(self) -> ModelSnapshot: ...

    def read_scoring_snapshot(self) -> ModelSnapshot:
        """Read only the metadata, the shared counts and the contacts."""

    def verify(self) -> None:
        """Raise `ModelError` if the stored data is corrupt."""

    def lock_for_writing(self) -> AbstractContextManager[object]:
        """Block other writers, but not readers."""

    def try_lock_refit(self) -> AbstractContextManager[bool]:
        """Try a second lock without waiting. Yield True to one holder at a time, across all hosts."""

    def apply_changes(self, changes: ChangeSet) -> bool:
        """Commit `changes` atomically and durably. Return False if their base revision is outdated."""

    def replace_model(self, snapshot: ModelSnapshot) -> None:
        """Create or overwrite the model with `snapshot`."""

    def start_replication(self, report: Callable[[str], object]) -> None:
        """Serve classification without waiting for another host, with a lag of up to a second.

        This outlasts `close` and forks. Each process calls `report` on disconnection and reconnection.
        """

    def close(self) -> None:
        """Release files and connections until they are next needed."""


def has_model(store: Store) -> bool:
    try:
        _ = store.metadata
    except NoModelError:
        return False
    return True


def select_flags(flags: FlagMap, hashes: Iterable[int]) -> dict[int, int]:
    return {key: flags[key] for key in hashes if flags.get(key)}


def select_samples(
    samples: Iterable[TrainingSample], scope: str | None, only_weighted: bool
) -> list[TrainingSample]:
    """Filter `samples` as `SampleReader.get_samples` does."""
    in_scope = samples if scope is None else (sample for sample in samples if sample.key.scope == scope)
    return [sample for sample in in_scope if sample.weight or not only_weighted]
