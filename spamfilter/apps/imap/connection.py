"""Connect and log in, over verified TLS only. Every failure is translated into a one-line `ImapError`."""

import imaplib
import re
import socket
import ssl
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from imapclient import IMAPClient, SocketTimeout
from imapclient.exceptions import CapabilityError, LoginError, ProtocolError

from spamfilter import __version__
from spamfilter.apps.imap.account import AccountSettings
from spamfilter.apps.imap.errors import (
    AuthenticationError,
    CommandAbortedError,
    CommandError,
    ConnectionLostError,
    ImapError,
    ServerBusyError,
)

TLS_PORT, STARTTLS_PORT = 993, 143
MAX_RESPONSE_CHARACTERS = 200  # quoted in an error
TIMEOUT_SECONDS = SocketTimeout(connect=30, read=120)
THROTTLED_RESPONSE = re.compile(r"throttl|too many|rate limit|bandwidth", re.I)
# The response codes are those of RFC 5530.
UNAVAILABLE_RESPONSE = re.compile(
    r"\[(UNAVAILABLE|INUSE|LIMIT|SERVERBUG|OVERQUOTA)\]|socket error|try again", re.I
)
WRONG_PASSWORD_RESPONSE = re.compile(r"\[(AUTHENTICATIONFAILED|AUTHORIZATIONFAILED|EXPIRED)\]", re.I)

# SEARCH returns all UIDs on one line, which exceeds imaplib's limit at 150,000 messages.
imaplib._MAXLINE = 10**8  # type: ignore[attr-defined]


def open_connection(settings: AccountSettings, password: str) -> IMAPClient:
    """Return an authenticated connection to the server of `settings`."""
    starttls = settings.port == STARTTLS_PORT if settings.starttls is None else settings.starttls
    port = settings.port or (STARTTLS_PORT if starttls else TLS_PORT)
    context = _create_tls_context(settings.cafile)
    with ExitStack() as on_failure:
        with _translate_connect_errors(f"{settings.host}:{port}", settings.cafile):
            connection = IMAPClient(
                settings.host, port, ssl=not starttls, ssl_context=context, timeout=TIMEOUT_SECONDS
            )
            on_failure.callback(lambda: connection.socket().close())
            # IMAPClient sends some commands in two writes, and Nagle's algorithm would delay the second.
            connection.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if starttls:
                connection.starttls(context)
        connection.folder_encode = connection.normalise_times = False
        with translate_command_errors("log in"):
            _log_in(connection, settings, password)
            if connection.has_capability("ID"):  # NetEase rejects SELECT without it
                _send_id(connection)
            if connection.has_capability("ENABLE") and connection.has_capability("CONDSTORE"):
                connection.enable("CONDSTORE")
        on_failure.pop_all()
    return connection


@contextmanager
def translate_command_errors(operation: str) -> Iterator[None]:
    """Translate IMAPClient's exceptions. `operation` completes the phrase "cannot …"."""
    try:
        yield
    except imaplib.IMAP4.readonly:
        raise CommandError(f"cannot {operation}: it is read-only") from None
    except (ProtocolError, ValueError, LookupError, TypeError) as error:
        raise CommandError(f"cannot {operation}: invalid server response ({_format_error(error)})") from None
    except (imaplib.IMAP4.error, OSError) as error:
        detail = _format_error(error)
        # imaplib raises the same `abort` for BYE and for a closed socket; only the text differs.
        if isinstance(error, OSError) or "socket error" in detail:
            raise ConnectionLostError(f"lost the connection while trying to {operation} ({detail})") from None
        if THROTTLED_RESPONSE.search(detail):
            raise ServerBusyError(f"cannot {operation} just now: {detail}") from None
        error_type = CommandAbortedError if isinstance(error, imaplib.IMAP4.abort) else CommandError
        raise error_type(f"cannot {operation}: {detail}") from None


def _create_tls_context(cafile: str) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=cafile or None)
    except OSError as error:
        detail = "it has no certificate in PEM form" if isinstance(error, ssl.SSLError) else error.strerror
        raise ImapError(f"cannot use --cafile {cafile}: {detail}") from None
    # Strict mode rejects a private CA that lacks the extensions which `openssl req` omits by default.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context


@contextmanager
def _translate_connect_errors(address: str, cafile: str) -> Iterator[None]:
    try:
        yield
    except ssl.SSLCertVerificationError as error:
        problem = f"the certificate of {address} is not trusted ({error.verify_message.rstrip('.')})"
        hint = f"and that {cafile} signed it" if cafile else "or name a private authority with --cafile"
        raise ImapError(f"{problem}; check --host, {hint}") from None
    except ssl.SSLError as error:
        raise ImapError(f"no TLS at {address} ({error.reason}); check --port, or try --starttls") from None
    except CapabilityError:
        raise ImapError(f"{address} does not support STARTTLS, so the password was not sent") from None
    except (imaplib.IMAP4.error, OSError, ValueError) as error:
        raise ConnectionLostError(f"cannot connect to {address}: {_format_error(error)}") from None


def _send_id(connection: IMAPClient) -> None:
    try:
        connection.id_({"name": "spamfilter", "version": __version__})
    except imaplib.IMAP4.abort:
        raise
    except imaplib.IMAP4.error, ProtocolError:
        pass  # a server that rejects the command does not need it


def _select_mechanism(
    connection: IMAPClient, settings: AccountSettings, password: str
) -> Callable[[str, str], object]:
    """Return the method that logs in. Raise an error rather than send a secret that cannot be accepted."""
    has_xoauth2, has_plain = map(connection.has_capability, ("AUTH=XOAUTH2", "AUTH=PLAIN"))
    has_oauth2 = has_xoauth2 or connection.has_capability("AUTH=OAUTHBEARER")
    if settings.oauth2:
        if not has_oauth2:
            raise ImapError(f"{settings.host} does not offer OAuth2, so no token was sent; try --no-oauth2")
        return connection.oauth2_login if has_xoauth2 else connection.oauthbearer_login
    # LOGINDISABLED may concern only the LOGIN command, but beside OAuth2 it means all passwords.
    if connection.has_capability("LOGINDISABLED") and (has_oauth2 or not has_plain):
        raise AuthenticationError(
            f"{settings.host} has disabled passwords, so none was sent; use OAuth2: add --oauth2, and a"
            " --password-command that prints an access token, such as mutt_oauth2.py"
        )
    if has_plain:  # unlike LOGIN, it accepts any character
        return connection.plain_login
    if not (settings.user + password).isascii():
        raise ImapError(f"{settings.host} accepts only ASCII in the user name and password")
    return connection.login


def _log_in(connection: IMAPClient, settings: AccountSettings, password: str) -> None:
    authenticate = _select_mechanism(connection, settings, password)
    try:
        authenticate(settings.user, password)
    except LoginError as error:
        response = str(error)
        detail = _format_error(response.replace(password, "…"))
        if THROTTLED_RESPONSE.search(response) or UNAVAILABLE_RESPONSE.search(response):
            raise ServerBusyError(f"cannot log in just now: {detail}") from None
        # Some providers throttle with the text that they use for a wrong password, but without its code.
        error_type = AuthenticationError if WRONG_PASSWORD_RESPONSE.search(response) else ImapError
        secret, hint = ("token", "") if settings.oauth2 else ("password", "; you may need an app password")
        raise error_type(
            f"{settings.host} rejected the {secret} of {settings.user} ({detail}){hint}"
        ) from None


def _format_error(error: Exception | str) -> str:
    """Return the truncated text of `error`, without the b'…' in which imaplib quotes a response."""
    text = getattr(error, "strerror", None) or str(error)
    return re.sub(r"""^b(['"])(.*)\1$""", r"\2", text)[:MAX_RESPONSE_CHARACTERS].rstrip(".")
