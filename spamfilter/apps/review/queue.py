"""The review queue: the items that need an answer, their current verdicts, and the undo stack."""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import batched, islice
from threading import Lock
from typing import NamedTuple

from spamfilter.apps.imap.errors import MessageGoneError
from spamfilter.apps.imap.unseen_rescues import POSSIBLE_RESCUE_CAUSE
from spamfilter.apps.review.items import Change, Item, MailProvider
from spamfilter.apps.review.samples import SampleProvider
from spamfilter.classification import Verdict, compute_spam_threshold_odds
from spamfilter.explanation import Explanation
from spamfilter.filter import Filter
from spamfilter.mail.raw import Label, Mail

MAX_JUNKED_CANDIDATES = 50  # of the lowest odds; each is scored in case the model no longer takes it for spam
MAX_DOUBTFUL_ODDS_FACTOR = 4  # spam stays in the queue below this multiple of the spam threshold
MAX_RESCORED_ITEMS = 200  # that remain in the queue; a later one is scored when it is reached
RESCORING_BATCH_SIZE = 20


class Answer(NamedTuple):
    number: int  # unique, so that a repeated request cannot undo a second answer
    item: Item  # as it was before
    label: Label
    change: Change


class ReviewQueue:
    """The items of `provider` and the suspect samples of `spam_filter`. Threads may share it."""

    def __init__(self, spam_filter: Filter, provider: MailProvider) -> None:
        self.spam_filter, self.provider = spam_filter, provider
        self.samples = SampleProvider(spam_filter)
        self.answers: list[Answer] = []
        self._items: dict[str, Item] = {}
        self._verdicts: dict[str, tuple[str, Verdict | None]] = {}  # with the revision; None if it is gone
        self._max_doubtful_log_odds = math.inf
        self._change_count = 0
        self._answer_lock, self._items_lock = Lock(), Lock()

    def refresh_items(self, scans_samples: bool = True) -> None:
        """Read the items again, since other processes add to them. `scans_samples` is the slow part."""
        change_count = self._change_count
        spam_threshold = compute_spam_threshold_odds(self.spam_filter.metadata)
        self._max_doubtful_log_odds = math.log(MAX_DOUBTFUL_ODDS_FACTOR * spam_threshold)
        if scans_samples:
            self.samples.refresh_suspects()
        suspects = {item.message_id: item for item in self.samples.suspects}
        items = []
        for item in self.provider.list_items():
            # Unlike the sample, the message has its original text, and an answer can move it.
            if item.location and (sample := suspects.pop(item.message_id, None)):
                item = item._replace(concern="suspect", label=sample.label)
            items.append(item)
        with self._items_lock:
            if change_count == self._change_count:  # otherwise `items` may lack an answer
                self._items = {item.key: item for item in (*items, *suspects.values())}

    def find_item(self, key: str) -> Item:
        if item := self._items.get(key) or self.samples.find_item(key):
            return item
        raise MessageGoneError("this message is no longer in the history or the training set")

    def list_history(self) -> list[Item]:
        return [item for item in list(self._items.values()) if not self.samples.owns_item(item)]

    def list_pending(self) -> list[Item]:
        return [item for item in self._list_candidates() if self._is_pending(item)]

    def list_cleared(self) -> list[Item]:
        """List the items that left the queue without an answer, because the current model is sure of them."""
        doubted = [item for item in self._list_candidates() if self._is_doubtful(item, None)]
        return [item for item in doubted if self.get_verdict(item) and not self._is_pending(item)]

    def get_verdict(self, item: Item) -> Verdict | None:
        """Return the latest verdict that was computed for `item`, if any."""
        return self._verdicts.get(item.key, ("", None))[1]

    def rescore_items(self) -> None:
        """Score the queue with the current model. Stop early on an answer, which outdates the scores."""
        change_count = self._change_count
        for _ in islice(
            self._iterate_pending(self._list_candidates(), RESCORING_BATCH_SIZE), MAX_RESCORED_ITEMS
        ):
            if change_count != self._change_count:
                return

    def select_next(self, start_key: str = "", skipped_keys: Collection[str] = ()) -> Item | None:
        """Return the first item from `start_key` on, cyclically, that still needs an answer."""
        candidates = [item for item in self._list_candidates() if item.key not in skipped_keys]
        start_index = next((index for index, item in enumerate(candidates) if item.key == start_key), 0)
        return next(self._iterate_pending(candidates[start_index:] + candidates[:start_index], 1), None)

    def load_mail(self, item: Item) -> Mail:
        if mail := self.provider.load_mails([item]).get(item.key):
            return mail
        raise MessageGoneError("this message has gone from the server, so its text cannot be shown")

    def explain_item(self, item: Item) -> Explanation:
        if self.samples.owns_item(item):
            return self.samples.explain_item(item)
        return self.spam_filter.explain(self.load_mail(item), live=self.provider.is_live)

    def apply_answer(self, key: str, label: Label) -> Answer:
        """Give the item `key` the `label`. A repeat of its last answer changes nothing."""
        with self._answer_lock:
            item = self.find_item(key)
            last_answer = next((answer for answer in reversed(self.answers) if answer.item.key == key), None)
            if last_answer and last_answer.label == label == item.label:
                return last_answer
            provider = self.samples if self.samples.owns_item(item) else self.provider
            change = provider.apply_label(item, label)
            self._store_item(item._replace(label=label, is_correction=True, concern=None))
            self.answers.append(Answer(self._change_count, item, label, change))
            return self.answers[-1]

    def undo_answer(self, number: int) -> tuple[Answer, bool] | None:
        """Pop the answer `number` if it is the last. Return it, and whether it could still be reverted."""
        with self._answer_lock:
            if not self.answers or self.answers[-1].number != number:
                return None
            if is_reverted := self.answers[-1].change.revert():
                self._store_item(self.answers[-1].item)
            return self.answers.pop(), is_reverted

    def _store_item(self, item: Item) -> None:
        with self._items_lock:
            self._items[item.key] = item
            self._change_count += 1

    def _list_candidates(self) -> list[Item]:
        items = list(self._items.values())
        unsure, junked, suspects = (
            [item for item in items if item.concern == concern] for concern in ("unsure", "junked", "suspect")
        )
        junked.sort(key=lambda item: item.log_odds or 0)
        return unsure + junked[:MAX_JUNKED_CANDIDATES] + suspects

    def _is_pending(self, item: Item) -> bool:
        is_gone = item.key in self._verdicts and not self.get_verdict(item) and item.concern != "suspect"
        return not is_gone and self._is_doubtful(item, self.get_verdict(item))

    def _is_doubtful(self, item: Item, verdict: Verdict | None) -> bool:
        """Return whether the candidate `item` needs an answer, by `verdict` or else the given one."""
        decision, log_odds = (
            (verdict.verdict, verdict.log_odds) if verdict else (item.decision, item.log_odds)
        )
        if item.concern == "junked":
            return decision != "spam" or (log_odds or 0) < self._max_doubtful_log_odds
        if item.cause == POSSIBLE_RESCUE_CAUSE and decision == "spam":  # the model never doubted it
            return True
        return item.concern == "suspect" or decision == "unsure"

    def _iterate_pending(self, candidates: Sequence[Item], batch_size: int) -> Iterator[Item]:
        for batch in batched(candidates, batch_size, strict=False):
            self._score_items([item for item in batch if item.concern != "suspect"])
            yield from filter(self._is_pending, batch)

    def _score_items(self, items: list[Item]) -> None:
        revision = self.spam_filter.metadata.revision
        outdated = [item for item in items if self._verdicts.get(item.key, (None,))[0] != revision]
        if not outdated:
            return
        mails = self.provider.load_mails(outdated)
        verdicts = self.spam_filter.classify_all(mails.values(), live=self.provider.is_live)
        verdicts_by_key = dict(zip(mails, verdicts, strict=True))
        self._verdicts |= {item.key: (revision, verdicts_by_key.get(item.key)) for item in outdated}


class View(NamedTuple):
    """A choice of the Review screen's filter."""

    title: str
    list_items: Callable[[ReviewQueue, str], list[Item]]  # its second argument is the search text


def _search_items(items: list[Item], query: str) -> list[Item]:
    """Return the `items` that have every word of `query` in their sender, subject, location or id."""
    words = query.casefold().split()

    def is_match(item: Item) -> bool:
        text = f"{item.sender} {item.subject} {item.location} {item.message_id}".casefold()
        return all(word in text for word in words)

    return list(filter(is_match, items)) if words else items


def _create_history_view(title: str, predicate: Callable[[Item], bool]) -> View:
    return View(title, lambda queue, query: _search_items([*filter(predicate, queue.list_history())], query))


VIEWS = frozendict(
    queue=View("Queue", lambda queue, query: _search_items(queue.list_pending(), query)),
    cleared=View("Cleared", lambda queue, query: _search_items(queue.list_cleared(), query)),
    all=_create_history_view("All mail", lambda item: True),
    ham=_create_history_view("Ham", lambda item: item.decision == "ham"),
    unsure=_create_history_view("Unsure", lambda item: item.decision == "unsure"),
    spam=_create_history_view("Spam", lambda item: item.decision == "spam"),
    corrected=_create_history_view("Corrected", lambda item: item.is_correction),
    samples=View("Training set", lambda queue, query: queue.samples.search_items(query)),
)
