"""Input that commands share: the model and the mail that their options name."""

import gc
import os
import sys
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

lazy import typer

from spamfilter.cli.console import print_warning
from spamfilter.errors import SettingError
lazy from spamfilter.cli.account_sources import AccountSources
lazy from spamfilter.filter import Filter
lazy from spamfilter.mail.raw import Label, Mail
lazy from spamfilter.paths import describe_model_choice
lazy from spamfilter.report.terminal import sanitize_text
lazy from spamfilter.report.training import format_skip_counts
lazy from spamfilter.shell import END_OF_INPUT_KEYS
lazy from spamfilter.sources import ReadStatistics, TableOptions, is_single_message, read
lazy from spamfilter.store import MEMORY_MODEL_NAME


def create_filter(model: str | None, workers: int | None = None, **settings: Any) -> Filter:
    """Create a filter for `model`. Without one, report the default if the user has several models."""
    if (model or os.environ.get("SPAMFILTER_MODEL")) == MEMORY_MODEL_NAME:
        raise SettingError(f"--model {MEMORY_MODEL_NAME} would be lost when the command ends; name a file")
    for line in [] if model else describe_model_choice():
        print_warning(line)
    spam_filter = Filter(model, workers=workers or -1, **settings)
    gc.freeze()  # imported modules are permanent, so later collections can skip them
    return spam_filter


def build_table_options(
    text_column: str | None,
    label_column: str | None = None,
    spam_labels: list[str] | None = None,
    ham_labels: list[str] | None = None,
) -> TableOptions:
    return TableOptions(text_column, label_column, tuple(spam_labels or ()), tuple(ham_labels or ()))


def read_unlabeled_mails(
    sources: list[str] | None, text_column: str | None, account: AccountSources | None = None
) -> Iterator[Mail]:
    """Yield the messages of `sources`, or of standard input, and then report what was skipped."""
    if not sources and sys.stdin.isatty():
        print_warning(f"Reading a message from standard input; end it with {END_OF_INPUT_KEYS}.")
    statistics, table = ReadStatistics(), build_table_options(text_column)
    readers = [
        account.read_mails(source)
        if account and source in account
        else read(source, table=table, statistics=statistics)
        for source in sources or ["-"]
    ]
    yield from chain(*readers)
    for line in format_skip_counts(statistics):
        print_warning(line)


def read_labeled_mails(
    corpora: list[str] | None,
    ham: list[str] | None,
    spam: list[str] | None,
    table: TableOptions,
    account: AccountSources | None = None,
) -> tuple[Iterator[Mail], ReadStatistics]:
    """Open every source before reading any. `ham` is read last, so that it wins between two corrections."""
    for corpus in corpora or ():
        if account and corpus in account:
            raise typer.BadParameter(f"{sanitize_text(corpus)} has no label; put --ham or --spam before it")
        if (ham or spam) and is_single_message(corpus, table):
            raise typer.BadParameter(
                f"{sanitize_text(corpus)} is one message, with no --ham or --spam of its own. Each takes one"
                " source, so repeat the option before each message, or give it their directory"
            )
    groups: list[tuple[list[str] | None, Label | None]] = [(corpora, None), (spam, "spam"), (ham, "ham")]
    statistics = ReadStatistics()
    readers = [
        account.read_mails(source, label)
        if account and source in account
        else read(source, label, corpus=not label, table=table, statistics=statistics)
        for sources, label in groups
        for source in sources or ()
    ]
    if not readers:
        raise typer.BadParameter("name a CORPUS, or mail with --ham and --spam")
    return chain(*readers), statistics


def check_output_paths(output_paths: Iterable[str | None], *source_lists: Iterable[str] | None) -> None:
    """Reject any of `output_paths` that would overwrite a source."""
    sources = [*(source_list or ()) for source_list in source_lists]
    source_paths = {
        os.path.realpath(path) for source in sources for path in (source, source.partition("#")[0])
    }
    for path in output_paths:
        if path and path != "-" and os.path.realpath(path) in source_paths:
            raise typer.BadParameter(f"{sanitize_text(path)} is also an input; name another output file")
