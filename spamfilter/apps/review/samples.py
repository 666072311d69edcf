"""The training set as items. A sample keeps its normalized text, but not the original message."""

from collections.abc import Callable

from spamfilter.apps.review.items import Change, Item
from spamfilter.apps.review.memory import run_scan
from spamfilter.explanation import Explanation
from spamfilter.filter import Filter
from spamfilter.inspection.samples import Learned
from spamfilter.mail.raw import Label

KEY_PREFIX = "sample-"


class SampleProvider:
    def __init__(self, spam_filter: Filter) -> None:
        self.spam_filter = spam_filter
        self.suspects: list[Item] = []
        self._suspects_revision: str | None = None

    def owns_item(self, item: Item) -> bool:
        return item.key.startswith(KEY_PREFIX)

    def refresh_suspects(self) -> None:
        if (revision := self.spam_filter.metadata.revision) != self._suspects_revision:
            self.suspects = self._build_items(self.spam_filter.learned(doubts=True), is_suspect=True)
            self._suspects_revision = revision

    def search_items(self, query: str) -> list[Item]:
        return self._build_items(run_scan(self.spam_filter.learned, search=query.strip() or None))

    def find_item(self, key: str) -> Item | None:
        samples = self.spam_filter.learned([key.removeprefix(KEY_PREFIX)])
        return next((item for item in self._build_items(samples) if item.key == key), None)

    def explain_item(self, item: Item) -> Explanation:
        return self.spam_filter.explain_sample(item.message_id)

    def apply_label(self, item: Item, label: Label) -> Change:
        restore_sample = capture_sample(self.spam_filter, item.message_id, label)
        self.spam_filter.relabel([item.message_id], label)
        return Change(None, restore_sample)

    def _build_items(self, samples: list[Learned], is_suspect: bool = False) -> list[Item]:
        return [
            Item(
                KEY_PREFIX + sample.id,
                sample.id,
                sample.sender,
                sample.subject,
                time=sample.learned_at.isoformat() if sample.learned_at else "",
                label=sample.label,
                is_correction=sample.correction,
                concern="suspect" if is_suspect and not sample.correction else None,
            )
            for sample in samples
        ]


def capture_sample(spam_filter: Filter, message_id: str, label: Label) -> Callable[[], bool]:
    """Return a function that restores the current sample of `message_id`, if by then it has `label`."""
    samples = spam_filter.get_samples([message_id])

    def restore_sample() -> bool:
        if spam_filter.get_labels([message_id]).get(message_id) != label:
            return False
        spam_filter.restore_samples(message_id, samples)
        return True

    return restore_sample
