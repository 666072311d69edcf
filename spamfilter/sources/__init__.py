"""Streams raw messages from files, directories, archives and tables; see docs/sources.md.

`traversal` finds the messages and `labeling` assigns their labels. Slow imports, such as pyarrow, are lazy.
"""

# ruff: noqa: PTH110, PTH112, PTH113
import os
from collections.abc import Iterator
from itertools import chain, islice

from spamfilter.errors import SourceError
from spamfilter.mail.raw import Label, Mail
from spamfilter.sources import archives, corpus_index, file_types, filesystem, rejection
from spamfilter.sources.labeling import UNLABELED, Labeler
from spamfilter.sources.locations import is_within, normalize_filename
from spamfilter.sources.records import ReadStatistics, SourceMessage, TableOptions
from spamfilter.sources.traversal import UNLABELED_TABLE, Traversal, describe_error

__all__ = ["ReadStatistics", "TableOptions", "is_single_message", "read"]

DEFAULT_TABLE_OPTIONS = TableOptions()


def read(
    source: str | os.PathLike[str],
    label: Label | None = None,
    *,
    corpus: bool = False,
    table: TableOptions = DEFAULT_TABLE_OPTIONS,
    statistics: ReadStatistics | None = None,
) -> Iterator[Mail]:
    """Stream the messages of `source` in a deterministic order. "-" is standard input.

    Each message has `label`, or with `corpus` the label that the source gives it, or else none.
    A missing path, an invalid table or index, and a corpus without labels raise before iteration starts.
    """
    source = os.fspath(source).replace(os.sep, "/")
    source = source.rstrip("/") or source
    path = _resolve_path(source)
    corpus = corpus and not label
    is_training = corpus or label is not None
    statistics = statistics or ReadStatistics()

    traversal = Traversal(source, statistics, table, is_training=is_training, is_corpus=corpus)
    messages = _find_messages(traversal, path)
    labeler = Labeler(source, path, label, table, statistics)
    mails = labeler.label_messages(messages) if is_training else map(labeler.build_mail, messages)
    if corpus:
        return _require_labeled_mail(mails, source, statistics)
    if path != source or _needs_eager_validation(path):
        return chain(list(islice(mails, 1)), mails)
    return mails


def is_single_message(source: str, table: TableOptions = DEFAULT_TABLE_OPTIONS) -> bool:
    """Return whether `source` is the name of one message, such as "a.eml" or "inbox.mbox#12"."""
    source = source.replace(os.sep, "/")
    path = _resolve_path(source)
    if not os.path.isfile(path) or normalize_filename(source).endswith(file_types.TABLE_SUFFIXES):
        return False  # a pipe cannot be read twice, and a table is slow to parse
    traversal = Traversal(source, ReadStatistics(), table, is_corpus=table != DEFAULT_TABLE_OPTIONS)
    first = next(_find_messages(traversal, path), None)
    return first is not None and first.name == source and not first.rejection_reason


def _resolve_path(source: str) -> str:
    """Return the path on disk for a `source` such as "mail.zip#inbox.mbox#12". A path may contain "#"."""
    path = source
    while path != "-" and not os.path.exists(path):
        path = path.rpartition("#")[0]
        if not path or os.path.isdir(path):
            raise SourceError(f"{source}: no such file or directory")
    return path


def _find_messages(traversal: Traversal, path: str) -> Iterator[SourceMessage]:
    """Yield the messages of `traversal.source`. Read unlabeled tables only if there is no other mail."""
    is_empty = True
    for message in traversal.select_messages(path):
        is_empty = False
        yield message
    skipped = traversal.statistics.skipped
    table_keys = [key for key in skipped if key[1] == UNLABELED_TABLE and is_within(key[0], path)]
    if is_empty and table_keys and (os.path.isfile(path) or os.path.isdir(path)):
        for key in table_keys:
            del skipped[key]
        traversal.reads_unlabeled_tables = True
        ignored_columns = traversal.statistics.ignored_columns
        traversal.statistics = ReadStatistics()  # the other files are already counted
        traversal.statistics.ignored_columns = ignored_columns
        yield from _find_messages(traversal, path)
    elif is_empty and path != traversal.source:
        raise SourceError(f"{path} has no message {traversal.source[len(path) :]}")


def _require_labeled_mail(mails: Iterator[Mail], source: str, statistics: ReadStatistics) -> Iterator[Mail]:
    skipped_before = statistics.skipped.copy()
    if first := list(islice(mails, 1)):
        return chain(first, mails)
    reasons = dict.fromkeys(reason for _, reason in statistics.skipped - skipped_before)
    if UNLABELED in reasons:
        raise SourceError(
            f"{source} has no labeled mail. If it is all of one class, give the label with --ham or --spam;"
            " if not, sort it into directories named ham and spam"
        )
    details = f" (skipped: {'; '.join(reasons)})" if reasons else ""
    raise SourceError(f"{source} has no labeled mail{details}")


def _needs_eager_validation(path: str) -> bool:
    """Return whether to start reading `path` immediately, so that an error is raised before training.

    Plain mail is opened lazily, since thousands of sources would exceed the limit on open files.
    """
    try:
        if os.path.isdir(path):
            return corpus_index.find_index(path) is not None
        if not os.path.isfile(path):  # a pipe cannot be read twice
            return False
        head = filesystem.read_head(path)
    except OSError as error:
        raise SourceError(f"{path}: {describe_error(error)}") from error
    filename = normalize_filename(path)
    if file_types.is_table(filename, head) or corpus_index.find_index(path):
        return True
    is_encoded = archives.is_archive(head) or head.startswith((*archives.CODECS, *archives.UTF_16_BOMS))
    return not is_encoded and rejection.diagnose_message(filename, head) is not None
