"""The mail of the SOURCE arguments. An answer trains the model, and never changes a source."""

from collections.abc import Iterable, Iterator, Sequence

from spamfilter.apps.review.items import CONCERNS_BY_DECISION, Change, Item
from spamfilter.apps.review.samples import capture_sample
from spamfilter.apps.review.spool import MailSpool
from spamfilter.errors import SourceError
from spamfilter.filter import Filter
from spamfilter.mail.raw import Label, Mail


class SourceProvider:
    """A `MailProvider`. It is empty until `add_mails`, which suits a review of the model alone."""

    is_live = False

    def __init__(self, spam_filter: Filter, spool: MailSpool, name: str = "") -> None:
        self.spam_filter, self.spool, self.name = spam_filter, spool, name
        self._items: dict[str, Item] = {}

    def add_mails(self, mails: Iterable[Mail], classifier: Filter) -> None:
        """Classify `mails` with `classifier`, which may use worker processes. Call it once."""

        def spool_mails() -> Iterator[Mail]:
            for index, mail in enumerate(mails):
                self.spool[str(index)] = mail
                yield mail

        for index, verdict in enumerate(classifier.classify_all(spool_mails())):
            self._items[str(index)] = Item(
                str(index),
                verdict.id,
                verdict.sender,
                verdict.subject,
                location=verdict.source,
                decision=verdict.verdict,
                log_odds=verdict.log_odds,
                cause=verdict.reason,
                concern=CONCERNS_BY_DECISION.get(verdict.verdict) if verdict.id else None,
            )

    def list_items(self) -> list[Item]:
        message_ids = {item.message_id for item in self._items.values()} - {""}
        samples = self.spam_filter.learned(message_ids) if message_ids else []
        corrections = {sample.id: sample.label for sample in samples if sample.correction}
        return [
            item._replace(label=corrections[item.message_id], is_correction=True, concern=None)
            if item.message_id in corrections
            else item
            for item in self._items.values()
        ]

    def load_mails(self, items: Sequence[Item]) -> dict[str, Mail]:
        return {item.key: self.spool[item.key] for item in items}

    def apply_label(self, item: Item, label: Label) -> Change:
        restore_sample = capture_sample(self.spam_filter, item.message_id, label)
        for _, reason in self.spam_filter.learn(self.spool[item.key], label).refused:
            raise SourceError(f"{item.location} cannot be trained: {reason}")
        return Change(None, restore_sample)
