"""`Filter`: the interface to a model for the commands, the apps and other programs."""

import os
from collections.abc import Callable, Iterable, Iterator
from copy import copy
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO, Self

lazy import pandas

from spamfilter.atomic_file import open_output
from spamfilter.bayes.classifier import create_zero_counts
from spamfilter.bayes.methods import MethodName
from spamfilter.bayes.samples import Selection
from spamfilter.classification import Readiness, Verdict, classify_messages, diagnose_readiness
from spamfilter.contacts import normalize_allowlist_entry
from spamfilter.errors import CorruptModelError, ModelError
from spamfilter.inputs import (
    LabeledInput,
    LabelInput,
    MessageInput,
    MessagesInput,
    coerce_to_label,
    load_labeled_mails,
    load_mail,
    load_mails,
)
from spamfilter.mail.raw import Label, Mail, batch_mails, get_label_index
from spamfilter.model.metadata import ModelMetadata, Settings
from spamfilter.model.samples import TrainingSample
from spamfilter.model.storage import ModelReader, has_model
from spamfilter.model.view import UserView
from spamfilter.parallel import map_in_processes
from spamfilter.store import create_model, open_store
from spamfilter.tokens.document import Document, build_document, stream_documents
from spamfilter.tokens.feature_set import PLAIN_WORDS
from spamfilter.user_names import normalize_user_name
lazy from spamfilter.explanation import Explanation, explain_message, explain_sample
lazy from spamfilter.inspection import vocabulary
lazy from spamfilter.inspection.samples import Learned, list_samples, resolve_id_prefixes
lazy from spamfilter.inspection.summary import ModelSummary, summarize_model
lazy from spamfilter.inspection.vocabulary import Word, WordColumns
lazy from spamfilter.inspection.word_reports import WordReport, search_words
lazy from spamfilter.store.consistency import is_consistent
lazy from spamfilter.store.export import generate_lines, parse_export
lazy from spamfilter.training.background_refit import refit_if_due
lazy from spamfilter.training.operations import TrainingResult
lazy from spamfilter.training.refit import is_refit_due
lazy from spamfilter.training.restoration import restore_samples
lazy from spamfilter.training.trainer import Trainer
lazy from spamfilter.training.users import User, extract_user_model, list_users


class Filter:
    """A model and its operations. Threads and processes may share one model.

    `model` defaults to $SPAMFILTER_MODEL, then to the user's default model; "demo" is the bundled one.
    Training creates it, unless `create` is false. `method` and `alpha` are fixed at creation; `cost`,
    `ledger_mb` and `site_user` are stored by each training call. Bulk work uses `workers` processes, -1
    for all cores. With `user`, every operation is in that user's scope. With `weigh_later`, only `weigh`
    refits.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] | None = None,
        *,
        method: MethodName | None = None,
        alpha: float | None = None,
        cost: float | None = None,
        ledger_mb: float | None = None,
        create: bool = True,
        workers: int = 1,
        user: str | None = None,
        site_user: str | None = None,
        weigh_later: bool = False,
    ) -> None:
        self._store = open_store(model, workers)
        self.name = self._store.name
        self.user = normalize_user_name(user)
        self.workers = workers
        site_user = site_user and normalize_user_name(site_user)  # an empty one clears the setting
        self._setting_overrides = {
            "method": method,
            "alpha": alpha,
            "cost": cost,
            "ledger_mb": ledger_mb,
            "site_user": site_user,
        }
        Settings().with_overrides(**self._setting_overrides)  # validates them
        self._may_create, self._defers_refit = create, weigh_later

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def open(self) -> Self:
        """Open the model now instead of on first use, migrating or recovering it if needed."""
        _ = self._store.metadata
        return self

    def close(self) -> None:
        self._store.close()

    def follow(self, report: Callable[[str], object] = lambda _: None) -> None:
        """Classify from an in-memory replica of a PostgreSQL model, at most a second behind.

        Classification continues during a database outage. `report` is called when one begins and ends.
        """
        self._store.start_replication(report)

    def for_user(self, name: str | None) -> Self:
        """Return a `Filter` on the same open model, in the scope of the user `name`."""
        user_filter = copy(self)
        user_filter.user = normalize_user_name(name)
        return user_filter

    @property
    def _view(self) -> UserView:
        return UserView(self._store, self.user)

    @property
    def _trainer(self) -> Trainer:
        return Trainer(
            self._store,
            self._setting_overrides,
            self._may_create,
            self.workers,
            self._defers_refit,
            self.user,
        )

    @property
    def path(self) -> Path:
        return Path(self.name)

    @property
    def metadata(self) -> ModelMetadata:
        return self._view.metadata

    # Classification. `prior` is a probability of spam; `live` is for mail that is being delivered.

    def get_readiness(self, live: bool = True) -> Readiness:
        reason = diagnose_readiness(self.metadata, live)
        return Readiness(reason is None, reason and (diagnose_readiness(self.metadata) or reason))

    def classify(self, message: MessageInput, prior: float | None = None, *, live: bool = False) -> Verdict:
        return classify_messages(self._view, [load_mail(message)], prior, live)[0]

    def classify_all(
        self, messages: MessagesInput, prior: float | None = None, *, live: bool = False
    ) -> Iterator[Verdict]:
        mails = load_mails(messages)
        # Report a missing model or an invalid prior before any mail is read.
        self.metadata.build_classifier(create_zero_counts(0), prior)

        def bind_model(model: ModelReader) -> Callable[[list[Mail]], list[Verdict]]:
            return partial(classify_messages, model, prior=prior, live=live)

        view = self._view
        batches = batch_mails(mails)
        verdicts = map_in_processes(
            bind_model(view), batches, self.workers, lambda: bind_model(view.create_detached_reader())
        )
        return chain.from_iterable(verdicts)

    def explain(
        self,
        message: MessageInput,
        prior: float | None = None,
        *,
        live: bool = False,
        most: int | None = None,
        without: Iterable[str] = (),
        precedents: int = 0,
        alpha: float | None = None,
    ) -> Explanation:
        """Explain the verdict of `message`, optionally `without` some words or kinds of reason.

        `most` limits the clues per class. `precedents` is the number of influential samples to list.
        `alpha`, which may be 0, smooths the same counts instead of the model's.
        """
        return explain_message(self._view, load_mail(message), prior, live, most, without, precedents, alpha)

    def explain_sample(
        self, message_id: str, *, without: Iterable[str] = (), precedents: int = 0, alpha: float | None = None
    ) -> Explanation:
        """Explain the stored, normalized text of the training sample `message_id`, as `explain` would."""
        [full_id] = resolve_id_prefixes(self._view, [message_id])
        return explain_sample(self._view, full_id, without=without, precedent_count=precedents, alpha=alpha)

    # Training

    def learn(self, message: MessageInput, label: LabelInput) -> TrainingResult:
        """Train `message` as a correction, which takes effect at once."""
        return self.learn_all([(message, label)], sure=True)

    def learn_all(self, mails: LabeledInput, sure: bool = False) -> TrainingResult:
        """Train on `mails`: labeled `Mail`, pairs of a message and its label, or the path of a corpus.

        Unless `sure`, the labels are presumed, and so weighted by their confidence.
        """
        trainer = self._trainer
        return trainer.train_documents(trainer.read_documents(load_labeled_mails(mails, sure)))

    def train_documents(self, documents: Iterable[Document], are_moves: bool = False) -> TrainingResult:
        """Train on parsed mail. With `are_moves`, its corrections are moves that a mailbox showed."""
        return self._trainer.train_documents(documents, Selection.MOVED if are_moves else Selection.EXPLICIT)

    def relabel(self, ids: Iterable[str], label: LabelInput, sure: bool = True) -> TrainingResult:
        """Set the `label` of the samples with these `ids`: as a correction if `sure`, else as presumed."""
        label_index = get_label_index(coerce_to_label(label))
        selection = Selection.EXPLICIT if sure else Selection.PRESUMED
        return self._trainer.relabel_samples(resolve_id_prefixes(self._view, ids), label_index, selection)

    def allow(self, entries: Iterable[str] | str, remove: bool = False) -> list[str]:
        """Add addresses or "@domain" `entries` to the allowlist, or `remove` them. Return the changed."""
        entries = [entries] if isinstance(entries, str) else entries
        return self._trainer.edit_allowlist(set(map(normalize_allowlist_entry, entries)), remove)

    def get_allowlist(self) -> list[str]:
        """Return the allowlist of the user, or of the site."""
        return list(self._store.metadata.allowlists.get(self.user, ()))

    def note_sent(self, mails: MessagesInput) -> None:
        """Record the recipients of `mails` as contacts, without training on them."""
        sent_mails = (mail._replace(sent=True) for mail in load_mails(mails))
        documents = stream_documents(sent_mails, PLAIN_WORDS, self.workers)
        self._trainer.record_sent([document.correspondents for document in documents])

    def is_refit_due(self) -> bool:
        return is_refit_due(self._store.metadata)

    def weigh(self) -> bool:
        """Refit if that is due and no other process is refitting. Return whether this call did."""
        return refit_if_due(self._store, self.workers)

    def store_settings(self) -> TrainingResult:
        """Store the settings without training, creating the model if needed."""
        return self._trainer.store_settings()

    def forget(self, message: MessageInput) -> bool:
        """Forget `message`, and return whether it had been trained."""
        return bool(self.forget_ids([self.compute_message_id(message)]))

    def forget_ids(self, ids: Iterable[str]) -> set[str]:
        """Forget the messages with these `ids`, and return the ids of those that had been trained."""
        return self._trainer.forget_samples(resolve_id_prefixes(self._view, ids))

    def restore_samples(self, message_id: str, samples: list[TrainingSample]) -> None:
        """Undo the training of `message_id` since `get_samples([message_id])` returned `samples`."""
        self._trainer.run_transaction(
            partial(restore_samples, message_id=message_id, samples=samples, user=self.user)
        )

    def compute_message_id(self, message: MessageInput) -> str:
        return build_document(load_mail(message), PLAIN_WORDS).message_id

    # Inspection

    def info(self, check: bool = False) -> ModelSummary:
        """Verify the store and return the summary. With `check`, also recount the training set."""
        self._store.verify()
        if check and not is_consistent(self._store.read_snapshot(), self.workers):
            raise CorruptModelError(self.name, "its counts are not the sum of its training set")
        return self.summary()

    def summary(self) -> ModelSummary:
        return summarize_model(self._store, self.user)

    def learned(
        self, ids: Iterable[str] | None = None, *, doubts: bool = False, search: str | None = None
    ) -> list[Learned]:
        """List the training set, filtered by `ids`, by suspect label (`doubts`) or by `search` text."""
        message_ids = None if ids is None else resolve_id_prefixes(self._view, ids)
        return list_samples(self._view, message_ids, doubts, search)

    def get_samples(self, message_ids: Iterable[str] | None = None) -> list[TrainingSample]:
        """Return the samples of `message_ids`, or the whole training set, oldest first."""
        return self._view.get_samples(message_ids)

    def get_labels(self, message_ids: Iterable[str] | None = None) -> dict[str, Label]:
        """Return the labels of the samples among `message_ids`, or of all."""
        return self._view.get_labels(message_ids)

    def words(self, *words: str) -> list[Word]:
        """Look up `words`, which may also be pairs ("dear friend") or other tokens ("from:example")."""
        return vocabulary.look_up_words(self._view, words, self.workers)

    def describe_word(self, query: str, alpha: float | None = None, examples: int = 3) -> list[WordReport]:
        """Return the counts and the ratio under `alpha` of each token of `query`, faster than `words`."""
        return vocabulary.describe_word(self._view, query, alpha, examples)

    def search_words(self, text: str, most: int = 50) -> list[WordReport]:
        """Return the `most` strongest tokens, in any field, of the words that start with `text`."""
        return search_words(self._view, text, most)

    def examples(self, token: str, each_way: int = 3) -> list[TrainingSample]:
        """Return up to `each_way` samples per class that have `token`: spam, then ham."""
        return vocabulary.find_example_samples(self._view, token, each_way)

    def top_words(self, n: int = 15) -> list[Word]:
        """Return the `n` most discriminative single words per class: spam, then ham."""
        return vocabulary.find_top_words(self._view, n, self.workers)

    def table(self) -> pandas.DataFrame:
        """Return the vocabulary with one row per token, by descending spam ratio."""
        return pandas.DataFrame(self.vocabulary(), copy=False)

    def vocabulary(self) -> WordColumns:
        """Return the columns of `table` without importing pandas."""
        return vocabulary.build_vocabulary_columns(self._view, self.workers)

    def users(self) -> list[User]:
        """List the users who have trained the model."""
        return list_users(self._store)

    def remove_user(self, name: str) -> int:
        """Forget all that the user `name` trained, and return the number of samples."""
        return self._trainer.remove_user(normalize_user_name(name or ""))  # None must not select the site

    # Copy, export and import

    def copy_to(self, path: str | os.PathLike[str]) -> None:
        """Copy the model to a new one at `path`. Unlike a file copy, this is safe during training."""
        create_model(path, self._store.read_snapshot())

    def export(self, path: str | os.PathLike[str]) -> None:
        snapshot = self._store.read_snapshot()
        if self.user:
            snapshot = extract_user_model(snapshot, self.user)
        with open_output(path) as output:
            output.writelines(generate_lines(snapshot, self.workers))

    def import_(self, binary_file: IO[bytes], replace: bool = False) -> None:
        """Load the export in `binary_file`. Overwriting a trained model requires `replace`."""
        snapshot = parse_export(binary_file, getattr(binary_file, "name", "this"), self.workers)
        with self._store.lock_for_writing():
            if not replace and has_model(self._store) and any(self.metadata.sample_counts):
                raise ModelError(f"{self.name} is already trained; use --replace, or another --model")
            self._store.replace_model(snapshot)
