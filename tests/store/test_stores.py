"""The contract of `Store`, for every implementation."""

from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from functools import partial
from tempfile import TemporaryDirectory

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spamfilter.bayes.samples import Selection
from spamfilter.errors import NoModelError
from spamfilter.model.metadata import ModelMetadata
from spamfilter.model.samples import PUBLIC_SCOPE, SITE_SCOPE, SampleKey, TrainingSample
from spamfilter.model.storage import EMPTY_SCOPE, ChangeSet, ModelSnapshot
from spamfilter.store import open_store
from spamfilter.store.consistency import is_consistent
from spamfilter.store.memory import MemoryStore
from spamfilter.tokens.document import build_documents
from spamfilter.tokens.feature_set import ALL_FEATURES
from spamfilter.training import operations, refit
from spamfilter.training.background_refit import refit_if_due
from spamfilter.training.trainer import Trainer
from tests.store.support import (
    SCOPE_A,
    SCOPE_B,
    build_count_table,
    has_scope_counts,
    require_empty_cluster,
    start_replicating,
)
from tests.support import build_mails, generate_messages

STORE_FACTORIES = {
    "memory": lambda directory: MemoryStore(),
    "sqlite": lambda directory: open_store(f"{directory}/model"),
    "postgres": lambda directory: open_store(require_empty_cluster().url),
    "replicated": lambda directory: start_replicating(open_store(require_empty_cluster().url)),
}
pytestmark = pytest.mark.parametrize("backend", STORE_FACTORIES)

TOKEN_KEYS = [0, 1, 2**40, 2**40 + 1, 2**54 - 1]
SAMPLE_KEYS = [
    SampleKey("a"),
    SampleKey("b", "ann"),
    SampleKey("b"),
    SampleKey("c", "a/b"),
    SampleKey("d", PUBLIC_SCOPE),
]
HASHES = [0, 7, 2**63 - 1]
COUNTS = st.dictionaries(st.sampled_from(TOKEN_KEYS), st.tuples(*[st.sampled_from([0, 1, 2**40])] * 2))
FLAG_MAPS = st.dictionaries(st.sampled_from(HASHES), st.sampled_from([0, 1, 2**63 - 1]))
SAMPLES = st.builds(
    TrainingSample,
    key=st.sampled_from(SAMPLE_KEYS),
    label=st.integers(0, 1),
    selection=st.sampled_from(Selection),
    is_near_duplicate=st.booleans(),
    label_confidence=st.floats(0, 1),
    weight=st.integers(0, 999),
    trained_at=st.integers(0, 2**40),
    date=st.just(1),
    mailbox_hash=st.integers(0, 2**63 - 1),
    token_mask=st.binary(max_size=3),
    user_weight=st.integers(0, 999),
    subject=st.text(max_size=5) | st.just("a\0b"),
    normalized_text=st.binary(max_size=5),
)
REMOVED_KEYS = st.sets(st.sampled_from(SAMPLE_KEYS))
STEPS = st.tuples(COUNTS, st.booleans(), REMOVED_KEYS, st.lists(SAMPLES, max_size=4), FLAG_MAPS, FLAG_MAPS)
SAMPLE_A, SAMPLE_B = TrainingSample(SampleKey("a"), 0), TrainingSample(SampleKey("b"), 0)


@pytest.fixture
def store(backend, tmp_path):
    return STORE_FACTORIES[backend](tmp_path)


def drop_zeros(mapping):
    return {key: value for key, value in mapping.items() if value not in (0, (0, 0))}


def generate_documents(count, seed=0):
    return build_documents(build_mails(generate_messages(count, seed)), ALL_FEATURES)


@settings(max_examples=20)
@given(st.lists(STEPS, max_size=4))
def test_changes_round_trip(backend, steps):
    with TemporaryDirectory() as directory:
        store = STORE_FACTORIES[backend](directory)
        store.replace_model(ModelSnapshot(ModelMetadata()))
        counts, samples, tombstones, contacts = {}, {}, {}, {}
        for new_counts, replaces_all, keys_to_remove, new_samples, new_tombstones, new_contacts in steps:
            counts = drop_zeros(new_counts if replaces_all else counts | new_counts)
            tombstones, contacts = (
                drop_zeros(tombstones | new_tombstones),
                drop_zeros(contacts | new_contacts),
            )
            removed = [samples.pop(key).key for key in sorted(keys_to_remove) if key in samples]
            distinct_samples = {sample.key: sample for sample in new_samples}.values()
            added = [sample for sample in distinct_samples if sample.key not in samples]
            updated = [
                sample._replace(normalized_text=samples[sample.key].normalized_text)
                for sample in distinct_samples
                if sample.key in samples
            ]
            samples |= {sample.key: sample for sample in added + updated}
            metadata = deepcopy(store.metadata)
            metadata.totals.vocabulary_size = len(counts)
            row_changes = removed, added, updated, new_tombstones, new_contacts
            changes = ChangeSet(metadata, build_count_table(new_counts), replaces_all, *row_changes)
            assert store.apply_changes(changes)

            store.close()
            store.verify()
            actual_metadata, actual_counts = store.get_counts(np.array(TOKEN_KEYS, np.uint64))
            assert actual_metadata == metadata
            assert actual_counts.tolist() == [list(counts.get(key, (0, 0))) for key in TOKEN_KEYS]
            assert store.read_scoring_snapshot().count_table.equals(build_count_table(counts))
            assert store.get_samples() == list(samples.values()) == store.read_snapshot().samples
            query_keys = [SampleKey("z"), SAMPLE_KEYS[1], SAMPLE_KEYS[0]]
            expected = [samples[key]._replace(normalized_text=b"") for key in samples if key in query_keys]
            assert store.get_samples(query_keys, with_text=False) == expected
            for scope in (PUBLIC_SCOPE, SITE_SCOPE, "ann"):
                expected = [sample for sample in samples.values() if sample.scope == scope]
                assert store.get_samples(scope=scope) == expected
                weighted = [sample for sample in expected if sample.weight]
                assert store.get_samples(scope=scope, only_weighted=True) == weighted
            assert store.get_tombstones(HASHES) == tombstones
            assert (
                store.get_contacts(HASHES) == store.read_scoring_snapshot().get_contacts(HASHES) == contacts
            )


def test_scope_counts_are_stored_per_user(store):
    scope_counts = dict.fromkeys(("ann", "bob", "o'é"), SCOPE_A)
    store.replace_model(ModelSnapshot(ModelMetadata(), scope_counts=scope_counts))
    assert has_scope_counts(store, "ann", SCOPE_A)
    assert store.apply_changes(ChangeSet(store.metadata, scope_counts={"ann": SCOPE_B, "bob": EMPTY_SCOPE}))
    store.verify()
    expected = {"ann": SCOPE_B, "bob": EMPTY_SCOPE, "o'é": SCOPE_A, "nobody": EMPTY_SCOPE}
    assert all(has_scope_counts(store, *item) for item in expected.items())
    assert store.read_snapshot().scope_counts.keys() == {"ann", "o'é"}


def test_increments_to_scope_counts_add_up(store):
    counts = dict.fromkeys(range(100), (1, 0))
    record = SCOPE_A._replace(count_table=build_count_table(counts))
    store.replace_model(ModelSnapshot(ModelMetadata(), scope_counts={"ann": record, "bob": SCOPE_A}))
    for increments in ({0: (-1, 0), 1: (0, 5), 200: (2, 0)}, {}, {0: (0, 3), 200: (-2, 0), 201: (1, 1)}):
        counts |= {key: np.add(counts.get(key, 0), increment) for key, increment in increments.items()}
        record = SCOPE_B._replace(count_table=build_count_table(counts).drop_unknown())
        changes = ChangeSet(store.metadata, scope_counts={"ann": record})
        assert store.apply_changes(changes._replace(scope_increments={"ann": build_count_table(increments)}))
        for reader in (store, store.read_snapshot()):
            assert has_scope_counts(reader, "ann", record) and has_scope_counts(reader, "bob", SCOPE_A)
    store.verify()


def test_missing_model_raises_no_model_error(store):
    with pytest.raises(NoModelError):
        store.get_samples()


def test_change_to_outdated_revision_is_rejected(store):
    store.replace_model(ModelSnapshot(ModelMetadata()))
    metadata = store.metadata
    assert store.apply_changes(ChangeSet(metadata, added_samples=[SAMPLE_A]))
    assert not store.apply_changes(ChangeSet(metadata, added_samples=[SAMPLE_B]))
    assert store.get_samples() == [SAMPLE_A]


def test_replace_model_removes_previous_contents(store):
    flags = {"tombstones": {1: 1}, "contacts": {2: 1}}
    store.replace_model(
        ModelSnapshot(ModelMetadata(), samples=[SAMPLE_A], scope_counts={"ann": SCOPE_A}, **flags)
    )
    store.replace_model(
        ModelSnapshot(ModelMetadata(is_read_only=True), document_frequencies=[("word", 1, 2)])
    )
    assert [list(part) for part in store.read_snapshot()[2:]] == [[], [], [], [("word", 1, 2)], []]


def test_concurrent_writers_lose_no_sample(store):
    def train_document(document):
        Trainer(store).run_transaction(partial(operations.train_documents, documents=[document]), "weighted")

    with ThreadPoolExecutor(4) as executor:
        list(executor.map(train_document, generate_documents(40)))
    assert store.metadata.totals.message_counts == [20, 20]
    assert is_consistent(store.read_snapshot())


def test_refit_lock_is_exclusive_and_does_not_block_writers(store):
    store.replace_model(ModelSnapshot(ModelMetadata()))

    def try_lock_and_write():
        with store.try_lock_refit() as has_lock:
            return has_lock, store.apply_changes(ChangeSet(store.metadata))

    with ThreadPoolExecutor(1) as executor:
        with store.try_lock_refit() as has_lock:
            assert has_lock
            assert executor.submit(try_lock_and_write).result() == (False, True)
        assert executor.submit(try_lock_and_write).result() == (True, True)


def run_without_refit(store, operation):
    Trainer(store, {"ledger_mb": 0.1}, defer_refit=True).run_transaction(operation, "weighted")


def overfill_training_set(store):
    documents = generate_documents(120)
    run_without_refit(store, partial(operations.train_documents, documents=documents))
    return documents


@pytest.mark.parametrize("has_all_scopes", [False, True])
def test_deferred_refit_equals_immediate_refit(store, has_all_scopes):
    overfill_training_set(store)
    if has_all_scopes:
        public_documents = [document._replace(is_public=True) for document in generate_documents(10, seed=1)]
        run_without_refit(store, partial(operations.train_documents, documents=public_documents))
        for seed, user in enumerate(["ann", "bob"], 2):
            documents = generate_documents(6, seed)
            run_without_refit(store, partial(operations.train_documents, documents=documents, user=user))
    reference_store = MemoryStore()
    reference_store.replace_model(store.read_snapshot())
    Trainer(reference_store).run_transaction(refit.refit_model)
    assert [refit_if_due(store) for _ in range(2)] == [True, False]
    actual, expected = store.read_snapshot(), reference_store.read_snapshot()
    assert actual.tombstones and actual.tombstones == expected.tombstones
    assert actual.count_table.equals(expected.count_table)
    assert (actual.metadata, actual.samples) == (expected.metadata, expected.samples)
    assert actual.scope_counts.keys() == ({PUBLIC_SCOPE, "ann", "bob"} if has_all_scopes else set())
    assert all(has_scope_counts(store, *item) for item in expected.scope_counts.items())


def test_training_during_refit_is_neither_blocked_nor_lost(store, monkeypatch):
    refit_model = refit.refit_model
    ids = [document.message_id for document in overfill_training_set(store)]
    new_documents = generate_documents(4, seed=1)
    # Each has samples that the refit evicts, and samples that it keeps.
    forgotten_ids, relabeled_ids = ids[:2] + ids[-2:], [ids[2], ids[-4]]

    def change_samples(transaction):
        operations.train_documents(transaction, new_documents)
        operations.forget_samples(transaction, forgotten_ids)
        operations.relabel_samples(transaction, relabeled_ids, 1, Selection.EXPLICIT)

    def refit_during_training(transaction):
        with ThreadPoolExecutor(1) as executor:
            executor.submit(run_without_refit, store, change_samples).result(timeout=90)
            assert not executor.submit(refit_if_due, store).result(timeout=90)
        return refit_model(transaction)

    monkeypatch.setattr(refit, "refit_model", refit_during_training)
    assert refit_if_due(store)
    snapshot = store.read_snapshot()
    assert is_consistent(snapshot) and not refit.is_refit_due(snapshot.metadata)
    assert len(store.get_samples(SampleKey(document.message_id) for document in new_documents)) == 4
    assert not store.get_samples(map(SampleKey, forgotten_ids))
    relabeled = store.get_samples(map(SampleKey, relabeled_ids))
    assert [(sample.label, sample.is_correction) for sample in relabeled] == [(1, True)] * 2
    assert len(snapshot.tombstones) == sum(snapshot.metadata.evicted_counts) == 120 - len(snapshot.samples)


@pytest.mark.parametrize("initial_users", [["ann"], ["ann", "bob", "cy"]])
def test_scope_counts_survive_concurrent_refit(store, initial_users, monkeypatch):
    refit_model = refit.refit_model

    def train_as_ham(user, count, seed):
        mails = build_mails([("ham", raw) for _, raw in generate_messages(count, seed)])
        documents = build_documents([mail._replace(sure=True) for mail in mails], ALL_FEATURES)
        run_without_refit(store, partial(operations.train_documents, documents=documents, user=user))

    def refit_during_training(transaction):
        monkeypatch.setattr(refit, "refit_model", refit_model)
        train_as_ham("bob", count=2, seed=9)
        train_as_ham("dee", count=2, seed=10)
        return refit_model(transaction)

    overfill_training_set(store)
    for seed, user in enumerate(initial_users, 1):
        train_as_ham(user, count=30, seed=seed)
    monkeypatch.setattr(refit, "refit_model", refit_during_training)
    assert refit_if_due(store)
    snapshot = store.read_snapshot()
    assert is_consistent(snapshot) and not refit.is_refit_due(snapshot.metadata)
    assert snapshot.scope_counts.keys() >= {"bob", "dee"}
    assert all(has_scope_counts(store, *item) for item in snapshot.scope_counts.items())
