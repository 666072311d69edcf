"""Filtering of one message from a stream to a stream. No failure may lose the message.

A message that cannot be classified is delivered as `unsure`. Only an unreadable model or an I/O failure is
an error, on which the mail server should keep the message and retry.
"""

from collections.abc import Callable
from contextlib import suppress
from shutil import copyfileobj
from typing import BinaryIO

from spamfilter.apps.delivery.headers import Rating, add_verdict_headers
from spamfilter.classification import compute_spam_threshold_odds
from spamfilter.errors import ModelError, NoModelError, SettingError
from spamfilter.filter import Filter
from spamfilter.mail.raw import MAX_MESSAGE_BYTES


def rate_message(spam_filter: Filter, raw: bytes, explain: bool = True, user: str | None = None) -> Rating:
    """Classify `raw` as live mail for `user`, with the factors of its odds if `explain`."""
    if user is not None:
        if not user.strip():  # the site's counts might junk what the intended user's would not
            return Rating.from_failure("the user name is blank; name a user, or omit it")
        with suppress(SettingError):  # no user has an invalid name, so the site's counts apply
            spam_filter = spam_filter.for_user(user)
    try:
        if explain:
            return Rating.from_explanation(spam_filter.explain(raw, live=True))
        verdict = spam_filter.classify(raw, live=True)
        return Rating.from_verdict(verdict, compute_spam_threshold_odds(spam_filter.metadata))
    except NoModelError:
        return Rating.from_failure("there is no model yet; make one with `spamfilter train`")
    except ModelError:
        raise
    except Exception as error:  # a retry would fail too, until the message bounced
        return Rating.from_failure(f"the message could not be read ({type(error).__name__})")


def filter_stream(
    open_filter: Callable[[], Filter], source: BinaryIO, sink: BinaryIO, user: str | None = None
) -> None:
    """Copy one message from `source` to `sink`, adding the verdict headers for `user`."""
    raw = source.read(MAX_MESSAGE_BYTES + 1)  # enough to detect an oversized message; the rest is only copied
    chunks: tuple[bytes, ...] = (raw,)
    try:
        with open_filter() as spam_filter:
            chunks = add_verdict_headers(raw, rate_message(spam_filter, raw, user=user))
    finally:  # a caller that ignores the exit status still gets its message back
        sink.writelines(chunks)
        copyfileobj(source, sink)
