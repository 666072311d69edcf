"""Coercion of the arguments of `Filter` to `Mail`. A `str` is text; a path object is read as a source."""

import os
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice
from numbers import Real
from typing import Any
lazy import email.message
lazy import email.policy

import numpy as np
lazy import pandas

from spamfilter.errors import SettingError, SourceError
from spamfilter.mail.raw import LABELS, Label, Mail, MailLike, coerce_to_mail
lazy from spamfilter.sources import read

type MessageInput = MailLike | email.message.Message | os.PathLike[str]
type MessagesInput = Iterable[MessageInput] | os.PathLike[str]
type LabelInput = Label | int  # 1 and True are spam
type LabeledMessage = Mail | tuple[MessageInput, LabelInput]
type LabeledInput = Iterable[LabeledMessage] | os.PathLike[str]


def load_mail(message: MessageInput) -> Mail:
    if not isinstance(message, os.PathLike):
        return _convert_message(message)
    mails = list(islice(read(message), 2))
    if len(mails) != 1:
        raise SourceError(f"{os.fspath(message)} has {'several messages' if mails else 'no message'}")
    return mails[0]


def load_mails(messages: MessagesInput) -> Iterator[Mail]:
    if isinstance(messages, os.PathLike):
        return read(messages)
    if not isinstance(messages, Iterator) and is_message(messages):  # the commands need not import `email`
        raise TypeError(f"expected many messages or a path object, got one {type(messages).__name__}")
    return chain.from_iterable(map(_expand_message, select_message_column(messages)))


def load_labeled_mails(mails: LabeledInput, is_correction: bool) -> Iterator[Mail]:
    if isinstance(mails, os.PathLike):
        labeled = read(mails, corpus=True)
    elif hasattr(mails, "columns"):
        raise TypeError('expected pairs, got a DataFrame; pass zip(frame["text"], frame["label"])')
    else:
        labeled = chain.from_iterable(map(_expand_labeled_message, mails))
    return (mail._replace(sure=True) for mail in labeled) if is_correction else labeled


def load_cell(cell: Any) -> Mail:
    """Load one item of a list or column of messages. A missing value is an empty message."""
    is_missing = not isinstance(cell, Mail | str | bytes) and pandas.isna(cell) is True
    return load_mail("" if is_missing else cell)


def is_message(value: object) -> bool:
    return isinstance(value, Mail | str | bytes | bytearray | email.message.Message)


def select_message_column(messages: Any) -> Any:
    """Return the only column of the DataFrame `messages`, or else `messages` itself."""
    if isinstance(messages, Mapping):  # iteration would yield its keys
        raise SettingError(f"expected a list of messages, got a {type(messages).__name__}; pass its values")
    if not hasattr(messages, "columns"):
        return messages
    names = list(messages.columns)
    if len(names) != 1:
        raise SettingError(
            f"expected one column of messages, got a DataFrame with {len(names)} columns, {names[:5]};"
            ' select one, as in frame["text"]'
        )
    return messages[names[0]]


def coerce_to_label(label: object) -> Label:
    if isinstance(label, str) and label in LABELS:
        return LABELS[label == "spam"]
    if isinstance(label, Real | np.bool_) and label in (0, 1):
        return LABELS[bool(label)]
    raise SettingError(f"label must be 'ham' or 'spam', or 0 (False) or 1 (True) for them, got {label!r}")


def _convert_message(message: Any) -> Mail:
    if isinstance(message, Mail | str | bytes | bytearray):  # tested first, to avoid importing `email`
        return coerce_to_mail(message)  # type: ignore[arg-type]
    if not isinstance(message, email.message.Message):
        raise TypeError(
            f"message must be str, bytes, Mail, EmailMessage or a path object, got {type(message).__name__}"
        )
    policy = message.policy.clone(max_line_length=None)  # refolding would rewrite the headers
    if isinstance(policy, email.policy.EmailPolicy):
        policy = policy.clone(utf8=True)  # and so would encoding them
    try:
        return Mail(message.as_bytes(policy=policy))
    except UnicodeEncodeError:  # it was parsed from text that is not ASCII
        return coerce_to_mail(message.as_string(policy=policy))


def _expand_message(message: MessageInput) -> Iterable[Mail]:
    return read(message) if isinstance(message, os.PathLike) else [load_cell(message)]


def _expand_labeled_message(item: LabeledMessage) -> Iterable[Mail]:
    if isinstance(item, Mail):
        return [item if item.label is None else item._replace(label=coerce_to_label(item.label))]
    if not isinstance(item, tuple | list | np.ndarray) or len(item) != 2:
        raise TypeError(f"expected a message with its label, as in (text, 'spam'), got {type(item).__name__}")
    message, label = item
    if isinstance(message, os.PathLike):
        return read(message, coerce_to_label(label))
    return [load_cell(message)._replace(label=coerce_to_label(label))]
