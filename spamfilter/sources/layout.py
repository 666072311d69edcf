"""Scans a whole directory or archive for the mailboxes and indexes that determine other messages' labels."""

import posixpath
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple
lazy from pathlib import Path

from spamfilter.errors import SourceError
from spamfilter.mail.raw import Label
from spamfilter.sources import corpus_index, filesystem, special_use
from spamfilter.sources.file_types import MAILDIR_SUBDIRECTORIES, TABLE_SUFFIXES
from spamfilter.sources.locations import get_basename
from spamfilter.sources.records import ReadStatistics, TableOptions
from spamfilter.sources.sidecars import SidecarIndex
from spamfilter.sources.traversal import Traversal

MBOX_FILENAME = re.compile(r"[^.\d]+(?:\.mbox)?")


class SourceLayout(NamedTuple):
    has_junk: bool  # so the source is a complete mail store, whose other mailboxes are not spam
    has_maildir: bool  # it has a `cur` directory; `new` alone is not evidence
    is_dataset: bool  # it has a ham directory, and no mailbox that a mail client creates
    index_labels: dict[str, Label]  # by normalized path
    sidecars: SidecarIndex | None = None  # of an archive, in which they may follow their messages


def scan_directory(root: str) -> SourceLayout:
    locations: list[str] = []
    index_labels: dict[str, Label] = {}
    for directory, filenames in filesystem.walk_directory(root, lambda directory, error: None):
        locations.append(directory)
        if get_basename(directory) in MAILDIR_SUBDIRECTORIES:
            continue
        for filename in filenames:
            path = posixpath.join(directory, filename)
            if MBOX_FILENAME.fullmatch(filename):
                locations.append(path)
            with suppress(OSError, SourceError):  # the traversal reports these
                if filename.lower() in corpus_index.INDEX_FILENAMES and corpus_index.find_index(path):
                    index_labels |= corpus_index.parse_label_map(path, Path(path).read_bytes())
    return _build_layout(root, locations, index_labels)


def scan_archive(source: str, path: str, table_options: TableOptions) -> SourceLayout:
    traversal = Traversal(source, ReadStatistics(), table_options)
    locations = {message.location for message in traversal.visit_path(path)}
    mailboxes = [location for location in locations if not location.endswith(TABLE_SUFFIXES)]
    return _build_layout(source, mailboxes, traversal.index_labels)._replace(sidecars=traversal.sidecars)


def _build_layout(source: str, locations: Iterable[str], index_labels: dict[str, Label]) -> SourceLayout:
    relative_paths = [location[len(source) :] for location in locations]
    roles = set(map(special_use.get_path_role, relative_paths))
    has_junk = "spam" in roles or "ambiguous" in roles
    has_maildir = "cur" in map(get_basename, relative_paths)
    is_dataset = "ham" in roles and roles <= {"ham", "spam", "ambiguous", None} and not has_maildir
    return SourceLayout(has_junk, has_maildir, is_dataset, index_labels)
