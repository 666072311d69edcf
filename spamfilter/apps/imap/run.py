"""The context that the steps of one run share."""

import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

from spamfilter.apps.imap.account import Account
from spamfilter.apps.imap.client import ImapClient
from spamfilter.apps.imap.events import MailEvent
from spamfilter.apps.imap.feedback import update_message_states
from spamfilter.apps.imap.history import append_events, find_source, read_events
from spamfilter.apps.imap.mailboxes import MailboxLayout
from spamfilter.apps.imap.moves import reconcile_journal, start_moves
from spamfilter.apps.imap.output import Console, format_event
from spamfilter.apps.imap.state import AccountState, MessageLocation, Move, group_by_mailbox, locate_messages
from spamfilter.apps.imap.sync import sync_mailboxes
from spamfilter.errors import NoModelError
from spamfilter.filter import Filter
from spamfilter.mail.raw import Mail


@dataclass
class Run:
    account: Account
    state: AccountState
    client: ImapClient
    layout: MailboxLayout
    spam_filter: Filter
    console: Console
    locations: dict[str, list[MessageLocation]] = field(default_factory=dict)  # by key, at the last sync
    start_time: str = field(default_factory=lambda: datetime.fromtimestamp(time.time(), UTC).isoformat())

    def sync_state(self) -> None:
        """Synchronize the mailboxes, reconcile the filter's moves, and detect the user's actions."""
        state, previous_mailboxes = self.state, self.state.mailboxes
        state.mailboxes = sync_mailboxes(self.client, self.layout, state, self.console.progress)
        completed_moves = reconcile_journal(self.client, state)
        self.locations = locate_messages(state.mailboxes)
        moves_by_key = {move.key: move for move in completed_moves}
        update_message_states(state, previous_mailboxes, moves_by_key, self.layout, int(time.time()))
        self.record_events([move.event for move in completed_moves if move.event])

    def has_model(self) -> bool:
        try:
            self.spam_filter.open()
        except NoModelError:
            return False
        return True

    def execute_moves(self, moves: list[Move]) -> None:
        if self.client.is_dry_run:
            self.record_events([move.event for move in moves if move.event])
        elif moves:
            self.state.journal = moves
            self.account.save_state(self.state)
            start_moves(self.client, self.state)
            self.sync_state()

    def record_events(self, events: Sequence[MailEvent]) -> None:
        """Save the state, append `events` to the history, and print the verdicts and returns among them."""
        for event in events:
            event.run_time = self.start_time
        self.state.unlogged_events = list(events)
        self.account.save_state(self.state)
        append_events(self.account, events)
        self.state.unlogged_events = []
        for event in events:
            if event.action == "returned" or event.decision:
                source = find_source(event, self.locations)
                self.console.print_text(format_event(event, source, self.client.is_dry_run))

    def recover_events(self) -> None:
        """Append the events that an interrupted run saved in the state, unless the history has them."""
        if events := self.state.unlogged_events:
            logged = {(event.run_time, event.key, event.action) for event in read_events(self.account)}
            missing = [event for event in events if (event.run_time, event.key, event.action) not in logged]
            append_events(self.account, missing)
            self.state.unlogged_events = []

    def fetch_mails(self, keys: Iterable[str]) -> Iterator[tuple[str, Mail]]:
        """Yield each of `keys` with its message, skipping those that cannot be fetched."""
        for mailbox, uids in group_by_mailbox(self.locations[key][0] for key in keys):
            for uid, mail in self.client.fetch_mails(mailbox, uids):
                yield mailbox.entries[uid].key, mail
