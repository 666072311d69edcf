"""Find a message by MAILBOX#UID or by a text search, and explain its verdict."""

from contextlib import suppress

from spamfilter.apps.imap.client import ImapClient
from spamfilter.apps.imap.errors import CommandError, ImapError, UnknownMailboxError
from spamfilter.apps.imap.mailboxes import LOCATION_PATTERN, find_mailbox
from spamfilter.apps.imap.output import format_matches
from spamfilter.apps.imap.run import Run
from spamfilter.apps.imap.state import Mailbox
from spamfilter.errors import SettingError
from spamfilter.mail.raw import Mail
from spamfilter.report.explanation import BY_REASON, format_explanation
from spamfilter.tokens.document import build_document
from spamfilter.tokens.feature_set import PLAIN_WORDS

MAX_LISTED_MATCHES = 10


def explain_query(run: Run, query: str, show_all_clues: bool) -> None:
    """Explain the message that matches `query`, or list the matches if there are several."""
    if not query.strip() or not query.isprintable():
        raise SettingError(f"--explain takes FOLDER#UID, or words of a subject or sender, got {query!r}")
    if not run.has_model():
        raise ImapError(f"{run.account.settings.name} has no model yet; run `spamfilter imap` first")
    client = run.client
    location = find_by_location(client, query)
    matches = [location] if location else []
    for name in [] if matches else run.layout.roles:
        with suppress(CommandError):
            mailbox = client.select_mailbox(name)
            matches += [(mailbox, uid) for uid in sorted(_search_text(client, mailbox, query), reverse=True)]
    mails = [
        mail
        for mailbox, uid in matches[:MAX_LISTED_MATCHES]
        for _, mail in client.fetch_mails(mailbox, [uid])
    ]
    if not mails:
        raise ImapError(f"found no message like {query}; give FOLDER#UID, or words of its subject")
    if len(mails) > 1:
        verdicts = list(run.spam_filter.classify_all(mails, live=True))
        run.console.print_text(format_matches(verdicts, len(matches)))
    else:
        explanation = run.spam_filter.explain(mails[0], live=True)
        run.console.print_text(format_explanation(explanation, None if show_all_clues else BY_REASON))


def find_by_location(client: ImapClient, query: str) -> tuple[Mailbox, int] | None:
    """Return the message at `query`, if there is one. Otherwise it may be a subject such as "Invoice #12"."""
    if match := LOCATION_PATTERN.fullmatch(query):
        with suppress(CommandError, UnknownMailboxError):
            mailbox = client.select_mailbox(find_mailbox(client.list_mailboxes(), match[1]))
            for uid in client.search_uids(mailbox, f"UID {match[2]} UNDELETED"):
                return mailbox, uid
    return None


def _search_text(client: ImapClient, mailbox: Mailbox, query: str) -> set[int]:
    """Return the UIDs that match `query`. Some servers search only ASCII, so the rest is matched locally."""
    criteria = "UNDELETED"
    for term in [query] if query.isascii() else filter(str.isascii, query.split()):
        quoted = '"' + term.replace("\\", "\\\\").replace('"', '\\"') + '"'
        criteria = f"OR OR SUBJECT {quoted} FROM {quoted} HEADER Message-ID {quoted} {criteria}"
    uids = client.search_uids(mailbox, criteria)
    if query.isascii():
        return uids
    headers = client.fetch_section(mailbox, uids, "[HEADER.FIELDS (FROM SUBJECT)]")
    documents = ((uid, build_document(Mail(raw), PLAIN_WORDS)) for uid, raw, _ in headers)
    return {
        uid
        for uid, document in documents
        if query.casefold() in f"{document.sender} {document.subject}".casefold()
    }
