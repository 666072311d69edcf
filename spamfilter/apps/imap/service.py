"""`AccountService`: an account's history and mail, for the review page and the commands."""

import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Self

from spamfilter.apps.imap.account import (
    HISTORY_FILENAME,
    STATE_FILENAME,
    Account,
    find_accounts,
    require_accounts,
)
from spamfilter.apps.imap.client import ImapClient
from spamfilter.apps.imap.corrections import CorrectionResult, apply_correction, revert_correction
from spamfilter.apps.imap.errors import CommandError, ConnectionLostError, ImapError, MessageGoneError
from spamfilter.apps.imap.events import Action, MailEvent
from spamfilter.apps.imap.history import AccountHistory
from spamfilter.apps.imap.lookup import find_by_location
from spamfilter.apps.imap.mailboxes import LOCATION_PATTERN
from spamfilter.apps.imap.output import Console
from spamfilter.apps.imap.run import Run
from spamfilter.apps.imap.session import Session
from spamfilter.apps.imap.state import MessageLocation
from spamfilter.apps.imap.statistics import WeekStatistics, compute_weekly_statistics
from spamfilter.classification import Decision
from spamfilter.errors import SettingError
from spamfilter.mail.raw import Label, Mail, get_label_index


class AccountService:
    """Threads may share one. A `reference` is an event's key, MAILBOX#UID, or an id from the history."""

    def __init__(self, account: Account) -> None:
        self.account = account
        self._session = Session(account, Console(lambda _: None, lambda _: None), defer_refit=True)
        self._client: ImapClient | None = None
        self._client_lock, self._history_lock = threading.RLock(), threading.Lock()
        self._cached_history: tuple[object, AccountHistory] | None = None  # with the version of its files

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def connect(self) -> None:
        """Log in now instead of on first use, since that may prompt for the password."""
        self._call_with_client(lambda _: None)

    def close(self) -> None:
        with self._client_lock:
            if self._client:
                self._client.close()
            self._client = None

    def list_events(
        self, search: str = "", *, action: Action | None = None, decision: Decision | None = None
    ) -> list[MailEvent]:
        """Return the events, newest first, whose sender, subject, id or source have each word of `search`."""
        events = [
            event
            for event in self._load_history().events
            if action in (None, event.action) and decision in (None, event.decision)
        ]
        for word in search.casefold().split():
            events = [event for event in events if word in _build_search_text(event)]
        return events

    def list_queue(self, max_junked: int = 20) -> list[MailEvent]:
        """Return the mail that is still unsure, then the `max_junked` least certain of the junked mail."""
        history = self._load_history()
        unsure = [event for event in history.events if event.is_still_unsure]
        junked = [event for event in history.events if history.is_unconfirmed_junk(event)]
        return unsure + sorted(junked, key=lambda event: event.log_odds or 0)[:max_junked]

    def find_verdict(self, reference: str) -> MailEvent | None:
        """Return the event with the verdict that the message got on arrival, if it got one."""
        history = self._load_history()
        key = history.find_key(reference)
        return next((event for event in history.events if event.key == key and event.decision), None)

    def find_message_id(self, reference: str) -> str | None:
        """Return the message's id in the model, if the history has it."""
        history = self._load_history()
        key = history.find_key(reference)
        return next((event.message_id for event in history.events if event.key == key), None)

    def is_known_reference(self, reference: str) -> bool:
        """Return whether `reference` names one of the account's mailboxes, or a message in its history."""
        history = self._load_history()
        if match := LOCATION_PATTERN.fullmatch(reference):
            return match[1].casefold() in map(str.casefold, history.state.mailboxes)
        return bool(history.find_key(reference))

    def get_weekly_statistics(self) -> list[WeekStatistics]:
        return compute_weekly_statistics(reversed(self._load_history().events))

    def fetch_message(self, reference: str) -> Mail:
        """Download the message without marking it read. Synchronize only if it has moved."""

        def fetch_from_known_location(client: ImapClient) -> Mail | None:
            history = self._load_history()
            if location := find_by_location(client, reference):
                return next((mail for _, mail in client.fetch_mails(location[0], [location[1]])), None)
            return _fetch_stored(client, history.locations.get(history.find_key(reference), []))

        if not (mail := self._call_with_client(fetch_from_known_location)):
            mail = self._call_with_run(
                reference, lambda run, key: _fetch_stored(run.client, run.locations.get(key, []))
            )
        if not mail:
            raise _create_gone_error(self.account, reference)
        return mail

    def correct_message(self, reference: str, label: Label) -> CorrectionResult:
        """Train the message as a correction to `label`, and move it accordingly. This is idempotent."""
        get_label_index(label)  # validates it
        return self._call_with_run(reference, lambda run, key: apply_correction(run, key, label))

    def undo_correction(self, reference: str) -> bool:
        """Revert the last `correct_message` of the message. Return False if none is in effect."""
        return self._call_with_run(reference, revert_correction)

    def _load_history(self) -> AccountHistory:
        paths = [self.account.directory / filename for filename in (HISTORY_FILENAME, STATE_FILENAME)]
        with self._history_lock:
            statuses = [path.stat() for path in paths if path.exists()]
            version = [(status.st_ino, status.st_size, status.st_mtime_ns) for status in statuses]
            if not self._cached_history or self._cached_history[0] != version:
                # Another `Account`, since a run in another thread relies on the state that its own has read.
                account = Account(self.account.settings, self.account.directory)
                self._cached_history = version, AccountHistory(account)
            return self._cached_history[1]

    def _call_with_run[T](self, reference: str, operation: Callable[[Run, str], T]) -> T:
        """Call `operation` with a synchronized run and the key of `reference`, under the account's lock."""
        self._check_settings()
        key = self._load_history().find_key(reference)  # before the sync, which may find the message moved

        def run_operation(client: ImapClient) -> T:
            nonlocal key
            with self._session.start_run(client) as run:
                if location := find_by_location(client, reference):
                    mailbox = run.state.mailboxes.get(location[0].name)
                    entry = mailbox and mailbox.entries.get(location[1])
                    key = entry.key if entry else ""
                if not key:
                    raise _create_gone_error(self.account, reference)
                return operation(run, key)

        return self._call_with_client(run_operation)

    def _check_settings(self) -> None:
        """Raise if the stored settings have changed. A run would use the old ones, and save them again."""
        settings = self.account.settings
        if any(stored.settings != settings for stored in find_accounts(settings.host, settings.user)):
            raise ImapError(f"the settings of {settings.name} have changed; start this command again")

    def _call_with_client[T](self, operation: Callable[[ImapClient], T]) -> T:
        """Call the idempotent `operation`. Retry once on a new connection, since servers close idle ones."""
        with self._client_lock:
            if self._client:
                with suppress(ConnectionLostError):
                    return operation(self._client)
                self.close()
            self._client = self._session.create_client()
            try:
                self._client.list_mailboxes()
                return operation(self._client)
            except ConnectionLostError:
                self.close()
                raise


def open_account(host: str | None = None, user: str | None = None) -> AccountService:
    """Return a service for the one stored account that matches `host` and `user`."""
    accounts = require_accounts(host, user)
    if len(accounts) > 1:
        names = "; ".join(account.settings.name for account in accounts)
        raise SettingError(f"there are several accounts, so name one: {names}")
    return AccountService(accounts[0])


def _fetch_stored(client: ImapClient, locations: list[MessageLocation]) -> Mail | None:
    """Return the message from the first of the stored `locations` that is still valid."""
    for mailbox, uid, _ in locations:
        with suppress(CommandError):
            if client.select_mailbox(mailbox.name).uid_validity == mailbox.uid_validity:
                for _, mail in client.fetch_mails(
                    mailbox, client.search_uids(mailbox, f"UID {uid} UNDELETED")
                ):
                    return mail
    return None


def _build_search_text(event: MailEvent) -> str:
    return f"{event.sender} {event.subject} {event.message_id} {event.source or ''}".casefold()


def _create_gone_error(account: Account, reference: str) -> ImapError:
    name = reference if "#" in reference else "the message"
    return MessageGoneError(f"{name} is not, or no longer, in the account {account.settings.name}")
