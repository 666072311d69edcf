"""The IMAP commands that the filter uses, in batches.

A mailbox is selected read-only except to move or flag messages, and every fetch uses BODY.PEEK. The client
never sends APPEND, CLOSE or a plain EXPUNGE. It uses a UID only while its mailbox's UIDVALIDITY is unchanged.
"""

import re
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import batched
from typing import Any

from imapclient import DELETED, IMAPClient, imap_utf7

from spamfilter.apps.imap.connection import translate_command_errors
from spamfilter.apps.imap.errors import CommandAbortedError, CommandError, ImapError
from spamfilter.apps.imap.mailboxes import INBOX, MailboxInfo
from spamfilter.apps.imap.state import Mailbox
from spamfilter.mail.raw import MAX_MESSAGE_BYTES, TOO_LARGE_ERROR, Mail
from spamfilter.parallel import batch_by_size

MAX_BATCH_MESSAGES = 500  # keeps a command under the 8,192 bytes that servers should accept
MAX_BATCH_BYTES = 8 * 2**20
MESSAGE_LIMIT_CAPABILITY = re.compile(rb"MESSAGELIMIT=([1-9][0-9]*)")
POLL_INTERVAL_SECONDS = 60
IDLE_TIMEOUT_SECONDS = 300  # IDLE covers only the inbox, so this is the sync interval of other mailboxes

type FetchResult = tuple[int, bytes, dict[bytes, Any]]  # the UID, the body section, and all data items


class ImapClient:
    """A client that reports what it skips to `on_skip`. If `is_dry_run`, it changes nothing on the server."""

    def __init__(
        self, connect: Callable[[], IMAPClient], on_skip: Callable[[str], None], is_dry_run: bool
    ) -> None:
        self.is_dry_run = is_dry_run
        self._connect, self._on_skip = connect, on_skip
        self._connection = connect()
        self._encoded_names = {INBOX: INBOX}
        self._selection: tuple[str, bool] | None = None  # the mailbox's name, and whether it is writable
        self._select_response: dict[bytes, Any] = {}
        self._search_pages: list[str] = []  # of the selected mailbox

    def log_out(self) -> None:
        with suppress(ImapError), translate_command_errors("log out"):
            self._connection.logout()

    def close(self) -> None:
        with suppress(OSError):
            self._connection.shutdown()

    def has_capability(self, capability: str) -> bool:
        return self._connection.has_capability(capability)

    def report_skip(self, name: str, cause: object) -> None:
        self._on_skip(f"Skipped {name}: {cause}.")

    def list_mailboxes(self) -> list[MailboxInfo]:
        mailboxes = []
        with self._handle_errors("list the folders"):
            for flags, delimiter, raw_name in self._connection.list_folders():
                attributes = frozenset(flag.decode().lower() for flag in flags)
                with suppress(UnicodeError):  # a mailbox with a malformed name cannot be selected anyway
                    encoded_name = raw_name if isinstance(raw_name, str) else raw_name.decode("ascii")
                    name = INBOX if encoded_name.upper() == INBOX else imap_utf7.decode(encoded_name.encode())
                    if encoded_name.isprintable() and not attributes & {"\\noselect", "\\nonexistent"}:
                        self._encoded_names[name] = encoded_name
                        mailboxes.append(MailboxInfo(name, attributes, (delimiter or b"/").decode()))
        return mailboxes

    def select_mailbox(self, name: str, writable: bool = False) -> Mailbox:
        """Select `name`, and return it without entries. Its status reflects flags only if it has a MODSEQ."""
        self._selection, self._search_pages = None, []
        with self._handle_errors(f"open {name}"):
            response = self._connection.select_folder(self._encoded_names[name], readonly=not writable)
            self._select_response, self._selection = response, (name, writable)
            status = [response.get(item, 0) for item in (b"UIDNEXT", b"EXISTS", b"HIGHESTMODSEQ")]
            return Mailbox(name, uid_validity=response[b"UIDVALIDITY"], status=status)

    def search_uids(self, mailbox: Mailbox, criteria: str) -> set[int]:
        """Return the UIDs that match `criteria`, which must be ASCII: Microsoft and Yahoo reject CHARSET."""
        self._ensure_selected(mailbox)
        with self._handle_errors(f"search {mailbox.name}"):
            pages = self._list_search_pages()
            return {uid for page in pages for uid in self._connection.search(page + criteria)}

    def search_keyword(self, mailbox: Mailbox, keyword: str) -> set[int]:
        self._ensure_selected(mailbox)
        if keyword.lower().encode() not in {flag.lower() for flag in self._select_response.get(b"FLAGS", [])}:
            return set()
        return self.search_uids(mailbox, f"KEYWORD {keyword}")

    def search_movable(self, mailbox: Mailbox) -> set[int]:
        """Return the UIDs that the filter may move: those that the user has not read or flagged."""
        unflagged = self.search_uids(mailbox, "UNSEEN UNFLAGGED UNANSWERED UNDELETED")
        return unflagged - self.search_keyword(mailbox, "$NotJunk")

    def fetch_section(
        self, mailbox: Mailbox, uids: Iterable[int], section: str, *items: str
    ) -> Iterator[FetchResult]:
        """Fetch the body `section` and data `items`. Bisect a failed batch to isolate a bad message."""
        for batch in batched(sorted(uids), self._get_batch_size(), strict=False):
            self._ensure_selected(mailbox)
            responses, failure = {}, "the server's response is incomplete"
            try:
                with self._handle_errors("read it"):
                    responses = self._connection.fetch(batch, [f"BODY.PEEK{section}", *items])
            except CommandError as error:
                failure = str(error)
                if middle := len(batch) // 2:
                    yield from self.fetch_section(mailbox, batch[:middle], section, *items)
                    yield from self.fetch_section(mailbox, batch[middle:], section, *items)
                    continue
            for uid in batch:
                response = responses.get(uid, {})
                body = next((value for item, value in response.items() if item.startswith(b"BODY[")), None)
                if isinstance(body, bytes) and all(response.get(item.encode()) is not None for item in items):
                    yield uid, body, response
                else:
                    self.report_skip(f"{mailbox.name}#{uid}", failure)

    def fetch_mails(self, mailbox: Mailbox, uids: Iterable[int]) -> Iterator[tuple[int, Mail]]:
        """Yield each message with its UID. One over MAX_MESSAGE_BYTES is rejected without a download."""
        sizes = {
            uid: mailbox.entries[uid].size_bytes if uid in mailbox.entries else 0 for uid in sorted(uids)
        }
        for uid in [uid for uid in sizes if sizes[uid] > MAX_MESSAGE_BYTES]:
            del sizes[uid]
            yield uid, Mail(b"", f"{mailbox.name}#{uid}", refusal=TOO_LARGE_ERROR, mailbox=mailbox.name)
        for batch in batch_by_size(sizes, sizes.__getitem__, MAX_BATCH_BYTES, MAX_BATCH_MESSAGES):
            for uid, raw, _ in self.fetch_section(mailbox, batch, "[]"):
                yield uid, Mail(raw, f"{mailbox.name}#{uid}", mailbox=mailbox.name)

    def store_unsure_keyword(self, mailbox: Mailbox, uids: Sequence[int], is_set: bool = True) -> bool:
        """Set or clear the keyword `unsure` on `uids`. Return False if the server cannot store it."""
        for batch in self._iter_write_batches(mailbox, uids):
            if not {b"\\*", b"unsure"} & set(self._select_response.get(b"PERMANENTFLAGS", [b"\\*"])):
                return False
            with self._handle_errors(f"tag mail in {mailbox.name}"):
                store_flags = self._connection.add_flags if is_set else self._connection.remove_flags
                store_flags(batch, "unsure", silent=True)
        return True

    def move_messages(self, mailbox: Mailbox, uids: Sequence[int], target_name: str) -> None:
        """Move `uids`. Without MOVE this only copies them, and the caller must call `delete_messages`."""
        for batch in self._iter_write_batches(mailbox, uids):
            with self._handle_errors(f"move mail to {target_name}"):
                transfer = self._connection.move if self.has_capability("MOVE") else self._connection.copy
                transfer(batch, self._encoded_names[target_name])

    def delete_messages(self, mailbox: Mailbox, uids: Sequence[int]) -> None:
        for batch in self._iter_write_batches(mailbox, uids):
            with self._handle_errors(f"finish moving mail out of {mailbox.name}"):
                self._connection.add_flags(batch, [DELETED], silent=True)
                if self.has_capability("UIDPLUS"):  # a plain EXPUNGE would include the user's \Deleted mail
                    self._connection.uid_expunge(batch)

    def wait_for_change(self, mailbox: Mailbox) -> None:
        """Return when the status of `mailbox` changes, or when the other mailboxes are due for a sync."""
        if self.select_mailbox(mailbox.name).status != mailbox.status:
            return
        if not self.has_capability("IDLE"):
            time.sleep(POLL_INTERVAL_SECONDS)
            return
        with self._handle_errors("wait for mail"):
            self._connection.idle()
            self._connection.idle_check(IDLE_TIMEOUT_SECONDS)
            self._connection.idle_done()

    @contextmanager
    def _handle_errors(self, operation: str) -> Iterator[None]:
        """Translate errors, and reconnect if the server has ended the session."""
        try:
            with translate_command_errors(operation):
                yield
        except CommandAbortedError:
            self.close()
            self._connection, self._selection = self._connect(), None
            raise

    def _get_message_limit(self) -> int | None:
        """Return the most messages that the server processes in one command (RFC 9738)."""
        matches = map(MESSAGE_LIMIT_CAPABILITY.fullmatch, self._connection.capabilities())
        return next((int(match[1]) for match in matches if match), None)

    def _get_batch_size(self) -> int:
        return min(MAX_BATCH_MESSAGES, self._get_message_limit() or MAX_BATCH_MESSAGES)

    def _list_search_pages(self) -> list[str]:
        """Return prefixes for SEARCH criteria that split the selected mailbox within the message limit."""
        if not (limit := self._get_message_limit()):
            return [""]
        if not self._search_pages:
            pages, uids = [], self._connection.search("ALL")  # a truncated result has the highest UIDs
            while uids:
                pages.append(f"UID {min(uids)}:{max(uids)} ")
                has_more = len(uids) >= limit and min(uids) > 1
                uids = self._connection.search(f"UID 1:{min(uids) - 1}") if has_more else []
            self._search_pages = pages
        return self._search_pages

    def _ensure_selected(self, mailbox: Mailbox, writable: bool = False) -> None:
        if self._selection not in ((mailbox.name, writable), (mailbox.name, True)):
            self.select_mailbox(mailbox.name, writable)
        if self._select_response[b"UIDVALIDITY"] != mailbox.uid_validity:
            raise ImapError(f"the UIDVALIDITY of {mailbox.name} has changed; the next run will resynchronize")

    def _iter_write_batches(self, mailbox: Mailbox, uids: Sequence[int]) -> Iterator[Sequence[int]]:
        for batch in batched([] if self.is_dry_run else sorted(uids), self._get_batch_size(), strict=False):
            self._ensure_selected(mailbox, writable=True)
            yield batch
