"""Connect to an account, and execute one run or repeated runs.

The account is locked only during a run, so `--undo` works while another process waits in `--watch`.
"""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager

from imapclient import IMAPClient
from msgspec.structs import replace

from spamfilter.apps.imap.account import Account
from spamfilter.apps.imap.client import ImapClient
from spamfilter.apps.imap.connection import open_connection
from spamfilter.apps.imap.corrections import revert_last_correction
from spamfilter.apps.imap.errors import AuthenticationError, ServerBusyError
from spamfilter.apps.imap.filtering import clear_unsure_keywords, filter_new_mail
from spamfilter.apps.imap.lookup import explain_query
from spamfilter.apps.imap.mailboxes import INBOX, MailboxLayout, resolve_layout
from spamfilter.apps.imap.output import (
    NO_CHANGES_NOTICE,
    Console,
    format_junk_candidate,
    format_junk_change,
    format_reverted_correction,
)
from spamfilter.apps.imap.password import contains_password, get_password
from spamfilter.apps.imap.run import Run
from spamfilter.apps.imap.state import AccountState, Mailbox
from spamfilter.apps.imap.training import train_model
from spamfilter.apps.imap.undo import undo_last_run
from spamfilter.database_url import redact_password
from spamfilter.errors import SpamfilterError
from spamfilter.filter import Filter
from spamfilter.report.terminal import sanitize_text

DEBOUNCE_SECONDS = 0.5  # so that a burst of notifications causes few runs
MIN_BACKOFF_SECONDS, MAX_BACKOFF_SECONDS = 1, 300


class Session:
    """A session on `account`. If `is_dry_run`, it changes no mail; pass a temporary copy of the account."""

    def __init__(
        self, account: Account, console: Console, is_dry_run: bool = False, defer_refit: bool = False
    ) -> None:
        self._defer_refit = defer_refit
        self.account, self.console, self.is_dry_run = account, console, is_dry_run
        self._password, self._are_settings_verified = "", False

    def run_once(self, confirm: bool = False) -> None:
        with self._open_client() as client:
            self._train_and_filter(client, confirm)
        if not self.console.has_output:
            self.console.print_text(NO_CHANGES_NOTICE)

    def watch_inbox(self) -> None:
        """Run on every change. Once the settings have worked, retry after any error but a wrong password."""
        backoff_seconds = MIN_BACKOFF_SECONDS
        while True:
            try:
                with self._open_client() as client:
                    self.console.print_warning(f"Watching {self.account.settings.name}.")
                    while True:
                        client.wait_for_change(self._train_and_filter(client))
                        backoff_seconds = MIN_BACKOFF_SECONDS
                        time.sleep(DEBOUNCE_SECONDS)
            except AuthenticationError:
                raise
            except SpamfilterError as error:
                if not (self._are_settings_verified or isinstance(error, ServerBusyError)):
                    raise
                self.console.print_warning(f"{error}; trying again in {backoff_seconds} s")
                time.sleep(backoff_seconds)
                backoff_seconds = min(2 * backoff_seconds, MAX_BACKOFF_SECONDS)

    def undo_last_run(self) -> None:
        with self._open_client() as client, self.start_run(client) as run:
            if event := revert_last_correction(run):
                self.console.print_text(format_reverted_correction(event, self.is_dry_run))
            else:
                undo_last_run(run)

    def explain_query(self, query: str, show_all_clues: bool) -> None:
        with self._open_client() as client, Filter(self.account.model) as spam_filter:
            layout = self._resolve_layout(client, self.account.load_state())
            run = Run(self.account, AccountState(), client, layout, spam_filter, self.console)
            explain_query(run, query, show_all_clues)

    def _train_and_filter(self, client: ImapClient, confirm: bool = False) -> Mailbox:
        """Execute one run, and return the inbox at its last sync."""
        with self.start_run(client) as run:
            train_model(run, confirm)
            filter_new_mail(run)
            clear_unsure_keywords(run)
            return run.state.mailboxes[INBOX]

    @contextmanager
    def start_run(self, client: ImapClient) -> Iterator[Run]:
        if not self.account.directory.exists():
            self._resolve_layout(client, AccountState())  # fail on a mistyped name before creating any file
        with (
            self.account.acquire_lock(),
            Filter(self.account.model, weigh_later=self._defer_refit) as spam_filter,
        ):
            state = self.account.load_state()
            run = Run(
                self.account, state, client, self._resolve_layout(client, state), spam_filter, self.console
            )
            if not self._are_settings_verified:
                self._verify_and_save_settings(run)
            self._report_junk_changes(state, run.layout)
            run.recover_events()
            run.sync_state()
            yield run
            self.account.save_state(run.state)

    def _verify_and_save_settings(self, run: Run) -> None:
        settings = self.account.settings
        if run.state.trained_model != redact_password(settings.model):
            run.spam_filter.store_settings()  # fails if the model cannot be opened or created
        if contains_password(settings.password_command, self._password):
            self.console.print_warning("--password-command contains the password, so it is not saved.")
            settings = replace(settings, password_command="")
        self.account.save_settings(settings)
        self._are_settings_verified = True

    def _report_junk_changes(self, state: AccountState, layout: MailboxLayout) -> None:
        if state.junk_mailbox == layout.junk:
            for candidate in layout.other_junk_candidates:
                if candidate not in state.mailboxes:
                    self.console.print_once(format_junk_candidate(layout.junk, candidate))
        elif state.junk_mailbox:
            self.console.print_text(format_junk_change(state.junk_mailbox, layout.junk))

    def _resolve_layout(self, client: ImapClient, state: AccountState) -> MailboxLayout:
        settings = self.account.settings
        return resolve_layout(
            client.list_mailboxes(),
            junk=settings.junk_mailbox,
            ham=settings.ham_mailboxes,
            unsure=settings.unsure_mailbox,
            trash=settings.trash_mailbox,
            is_gmail=client.has_capability("X-GM-EXT-1"),
            previous_junk=state.junk_mailbox,
        )

    def create_client(self) -> ImapClient:
        return ImapClient(
            self._log_in, lambda text: self.console.print_once(sanitize_text(text)), self.is_dry_run
        )

    @contextmanager
    def _open_client(self) -> Iterator[ImapClient]:
        with closing(self.create_client()) as client:
            yield client
            client.log_out()

    def _log_in(self) -> IMAPClient:
        settings = self.account.settings
        if settings.password_command or not self._password:  # a token expires, so its command is run again
            self._password = get_password(settings)
        return open_connection(settings, self._password)
