"""IMAP errors, classified by how the caller can recover."""

from spamfilter.errors import SpamfilterError


class ImapError(SpamfilterError):
    """A failure of the server, the connection, or the account's files or settings."""


class CommandError(ImapError):
    """The server rejected one command. Later commands may succeed."""


class CommandAbortedError(CommandError):
    """The server answered a command with BYE, as Dovecot does for a message that it cannot read."""


class ServerBusyError(ImapError):
    """The server is throttling the client or is temporarily unavailable."""


class AuthenticationError(ImapError):
    """The server has rejected the password, or takes none. A retry could lock the account."""


class ConnectionLostError(ImapError):
    """The connection broke or could not be made. A retry may succeed."""


class MessageGoneError(ImapError):
    """The message is no longer on the server."""


class UnknownMailboxError(ImapError):
    """The account has no mailbox of that name."""
