"""The mail of IMAP accounts. An answer trains the model and moves the message on the server."""

from collections.abc import Sequence
from contextlib import suppress

from spamfilter.apps.imap.errors import AuthenticationError, MessageGoneError
from spamfilter.apps.imap.events import MailEvent
from spamfilter.apps.imap.service import AccountService
from spamfilter.apps.review.items import CONCERNS_BY_DECISION, Change, Item
from spamfilter.apps.review.spool import MailSpool
from spamfilter.filter import Filter
from spamfilter.mail.raw import LABELS, Label, Mail
from spamfilter.model.samples import TrainingSample


class AccountProvider:
    """A `MailProvider` for `services`, which share a model. An item's key is `SERVICE_INDEX-EVENT_KEY`."""

    is_live = True

    def __init__(self, spam_filter: Filter, services: Sequence[AccountService], spool: MailSpool) -> None:
        self.spam_filter, self.services, self.spool = spam_filter, services, spool
        self._earlier_samples: dict[str, list[TrainingSample]] = {}  # by the key of an incomplete answer
        self._login_failures: dict[AccountService, str] = {}
        self.name = "; ".join(service.account.settings.name for service in services)

    def list_items(self) -> list[Item]:
        items = [item for index in range(len(self.services)) for item in self._list_account_items(index)]
        return sorted(items, key=lambda item: item.time, reverse=True)

    def load_mails(self, items: Sequence[Item]) -> dict[str, Mail]:
        for item in items:
            if item.key not in self.spool and item.location:
                with suppress(MessageGoneError):
                    self.spool[item.key] = self._fetch_mail(item)
        return {item.key: self.spool[item.key] for item in items if item.key in self.spool}

    def apply_label(self, item: Item, label: Label) -> Change:
        service, event_key = self._parse_key(item)
        # A failed attempt may have trained the message already, so a retry keeps the first one's samples.
        samples = self._earlier_samples.setdefault(item.key, self.spam_filter.get_samples([item.message_id]))
        result = service.correct_message(event_key, label)
        del self._earlier_samples[item.key]
        was_corrected = any(sample.is_correction and LABELS[sample.label] == label for sample in samples)

        def revert() -> bool:
            # If this answer changed nothing, the account would revert an earlier correction instead.
            if (result.target_mailbox or not was_corrected) and not service.undo_correction(event_key):
                return False
            self.spam_filter.restore_samples(item.message_id, samples)
            return True

        return Change(result.target_mailbox, revert)

    def _fetch_mail(self, item: Item) -> Mail:
        service, event_key = self._parse_key(item)
        if reason := self._login_failures.get(service):  # the page polls, which could lock the account
            raise AuthenticationError(reason)
        try:
            return service.fetch_message(event_key)
        except AuthenticationError as error:
            self._login_failures[service] = f"{error}; start `spamfilter review` again"
            raise

    def _parse_key(self, item: Item) -> tuple[AccountService, str]:
        service_index, _, event_key = item.key.partition("-")
        return self.services[int(service_index)], event_key

    def _list_account_items(self, service_index: int) -> list[Item]:
        service = self.services[service_index]
        events = service.list_events()
        queued_keys = {event.key for event in service.list_queue(max_junked=len(events))}
        verdict_events, label_events = {}, {}
        for event in reversed(events):
            if event.decision:
                verdict_events[event.key] = event
            elif event.label:
                label_events[event.key] = event
        return [
            _build_item(f"{service_index}-{key}", event, label_events.get(key), key in queued_keys)
            for key, event in (label_events | verdict_events).items()
        ]


def _build_item(key: str, event: MailEvent, label_event: MailEvent | None, is_queued: bool) -> Item:
    label, is_correction = None, False
    if label_event and label_event.action == "learned":
        label, is_correction = label_event.label, label_event.is_correction
    elif label_event and label_event.previous_label:
        label, is_correction = label_event.previous_label
    return Item(
        key,
        event.message_id,
        event.sender,
        event.subject,
        location=event.source or "",
        time=event.run_time,
        decision=event.decision,
        log_odds=event.log_odds,
        cause=event.cause if event.decision else None,
        reasons=event.reasons,
        label=label,
        is_correction=is_correction,
        concern=CONCERNS_BY_DECISION.get(event.decision) if is_queued else None,
    )
