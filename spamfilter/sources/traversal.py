"""Finds every message in a source, at any nesting depth, and gives each a name that is itself a source.

A file that the user named is mail unless it is recognized as something else, and a read failure raises.
A nested file must look like mail, and a read failure only rejects that file.
"""

# ruff: noqa: PTH112, PTH120
import os
import posixpath
import sys
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field
from itertools import chain, islice
lazy from pathlib import Path

from spamfilter.errors import SourceError
from spamfilter.mail.raw import MAX_MESSAGE_BYTES, TOO_LARGE_ERROR, Label
from spamfilter.sources import archives, corpus_index, file_types, filesystem, mbox, message_flags, rejection
from spamfilter.sources.archives import Stream
from spamfilter.sources.locations import get_basename, is_within, normalize_filename
from spamfilter.sources.message_flags import MessageFlags, parse_header_flags
from spamfilter.sources.records import ReadStatistics, Role, SourceMessage, TableOptions
from spamfilter.sources.sidecars import MAX_SIDECAR_BYTES, SidecarIndex, is_sidecar, may_have_sidecar
from spamfilter.sources.special_use import get_path_role
from spamfilter.sources.spool import MessageSpool
lazy from spamfilter.sources.table_columns import MailTable

NOT_MAIL = "not mail"
ATTACHMENT = "an attachment, which is read only when named"
UNLABELED_TABLE = "a table without labels, which is read only when named"
SORTED_ROLES = ("ham", "spam", "trash", "drafts")
MAX_INDEX_BYTES = 64 * 2**20

type Messages = Iterator[SourceMessage]


@dataclass
class Traversal:
    source: str
    statistics: ReadStatistics
    table_options: TableOptions
    is_training: bool = False  # read the labels of tables
    is_corpus: bool = False  # require labels in a table that the user named
    reads_unlabeled_tables: bool = False  # even if the user did not name them
    index_labels: dict[str, Label] = field(default_factory=dict)  # from the indexes visited, by path
    sidecars: SidecarIndex = field(default_factory=SidecarIndex)

    def select_messages(self, path: str) -> Messages:
        """Yield the messages under `path` that `source` selects."""
        for message in self.visit_path(path):
            if path == self.source or is_within(message.name, self.source):
                yield self.sidecars.annotate_message(message)
                if path != self.source == message.name:
                    return

    def visit_path(self, path: str) -> Messages:
        try:
            if path == "-":
                yield from self._visit_file(Stream(sys.stdin.buffer), path, path)
            elif index_path := corpus_index.find_index(path):
                yield from self._visit_index(index_path)
            elif os.path.isdir(path):
                yield from self._visit_directory(path)
            else:
                with filesystem.open_file(path) as file:
                    yield from self._visit_file(Stream(file), path, os.path.dirname(path) or ".")
        except (OSError, SourceError) as error:
            raise SourceError(f"{path}: {describe_error(error)}") from error

    def _visit_index(self, index_path: str) -> Messages:
        self.statistics.is_ordered = True
        for label, path in corpus_index.parse_index(index_path, Path(index_path).read_bytes()):
            try:
                raw = _read_small_message(path)
                if not raw:
                    with filesystem.open_file(path) as file:
                        raw = archives.decode_stream(Stream(file)).read_all(MAX_MESSAGE_BYTES)
                    if reason := rejection.diagnose_message("", raw or b""):
                        raise SourceError(reason)
                yield self._build_message(raw, path, index_path)._replace(role=label, has_junk_flag=False)
            except (OSError, SourceError) as error:
                yield SourceMessage(b"", path, index_path, label, rejection_reason=describe_error(error))

    def _visit_directory(self, root: str) -> Messages:
        for directory, filenames in filesystem.walk_directory(root, self._skip_unreadable_directory):
            if filenames and (reason := rejection.diagnose_path(directory)):
                yield SourceMessage(b"", directory, root, rejection_reason=reason)
                continue
            if filenames and self._is_attachment_directory(directory):
                self.statistics.skipped[root, ATTACHMENT] += len(filenames)
                continue
            if self.is_training:
                self.sidecars.load_directory(directory, filenames)
            prefix = posixpath.join(directory, "")
            for filename in filenames:
                path = prefix + filename
                try:
                    # The common case is much faster without a Stream.
                    is_single = filename[0] != "." and file_types.is_message_file(directory, filename)
                    if is_single and (raw := _read_small_message(path)):
                        yield self._build_message(raw, path, directory)
                    else:
                        with filesystem.open_file(path) as file:
                            yield from self._visit_file(Stream(file), path, directory)
                except (OSError, SourceError) as error:
                    yield SourceMessage(b"", path, directory, rejection_reason=describe_error(error))

    def _is_attachment_directory(self, directory: str) -> bool:
        return file_types.is_attachment_directory(directory[len(self.source) :])

    def _skip_unreadable_directory(self, directory: str, error: OSError) -> None:
        if directory == self.source:
            raise error
        self.statistics.skipped[directory, f"a directory that cannot be read ({describe_error(error)})"] += 1

    def _visit_file(self, stream: Stream, path: str, directory: str) -> Messages:
        """Detect the format of `stream`, which may be an archive member, and yield its messages."""
        is_part_named = self.source.startswith(path + "#")
        is_named = is_part_named or self.source == path
        filename = normalize_filename(get_basename(path) if stream.depth else path)
        stream = archives.decode_stream(stream)
        padding_bytes = file_types.measure_padding(stream.head)
        head = stream.head[padding_bytes:]
        is_single = file_types.is_message_file(directory, filename)
        is_table = not is_single and file_types.is_table(filename, head)
        expects_table = self.is_corpus or is_part_named or self.table_options.text_column

        if not is_named and (not head or file_types.is_ignored_file(filename) or is_sidecar(path, head)):
            self.statistics.skipped[directory, NOT_MAIL] += 1
        elif not is_named and corpus_index.is_index(filename, head):
            data = stream.read_all(MAX_INDEX_BYTES) or b""
            self.index_labels |= corpus_index.parse_label_map(path.replace("#", "/"), data)
        elif reason := rejection.diagnose_unsupported_container(head):
            yield self._reject_file(path, directory, reason)
        elif is_table and is_named:
            yield from self._visit_named_table(stream, path, filename)
        elif is_table:
            yield from self._visit_nested_table(stream, path, directory, filename)
        elif archives.is_archive(stream.head) and not rejection.diagnose_signature(head):
            yield from self._visit_archive(stream, path)
        elif not is_single and mbox.is_mbox(head):
            stream.read(padding_bytes)
            yield from self._visit_mbox(stream, path, directory, filename)
        elif not (is_named or is_single or file_types.may_be_mail(filename, head)):
            self.statistics.skipped[directory, NOT_MAIL] += 1
        elif file_types.starts_like_mail(head):
            yield self._build_message(stream.read_all(MAX_MESSAGE_BYTES), path, directory)
        elif self.is_training and file_types.is_metadata_file(filename):  # named by a shell glob
            self.statistics.skipped[path, NOT_MAIL] += 1
        elif reason := rejection.diagnose_message(filename, head):
            yield self._reject_file(path, directory, reason)
        elif is_named and head and not is_single and expects_table:  # bare text has no labels or rows
            yield from self._visit_named_table(stream, path, filename)
        else:
            yield self._build_message(stream.read_all(MAX_MESSAGE_BYTES), path, directory)

    def _reject_file(self, path: str, directory: str, reason: str) -> SourceMessage:
        if is_within(self.source, path) and (self.is_training or self.source != path):
            raise SourceError(reason)
        return SourceMessage(b"", path, directory, rejection_reason=reason)

    def _visit_archive(self, stream: Stream, path: str) -> Messages:
        """Yield the messages of an archive. Those whose sidecar may be a later member come last."""
        with closing(MessageSpool()) as deferred_messages:
            for message in self._visit_members(stream, path):
                if self.is_training and may_have_sidecar(message.name):
                    deferred_messages.append(message)
                else:
                    yield message
            yield from deferred_messages

    def _visit_members(self, stream: Stream, path: str) -> Messages:
        for member_path, content in archives.iter_members(stream):
            if reason := rejection.diagnose_path(member_path):
                raise SourceError(reason)
            name = f"{path}#{member_path}"
            if is_sidecar(name, content.head):
                self.sidecars.add_file(name, content.read_all(MAX_SIDECAR_BYTES) or b"")
            if not (is_within(name, self.source) or is_within(self.source, name)):
                continue
            *parents, _ = member_path.split("/")
            directory = f"{path}#{'/'.join(parents)}" if parents else path
            is_partial_delivery = len(parents) > 1 and parents[-1] == "tmp"  # in a Maildir
            if is_partial_delivery or file_types.IGNORED_DIRECTORIES.intersection(parents):
                self.statistics.skipped[path, NOT_MAIL] += 1
            elif self._is_attachment_directory(directory):
                self.statistics.skipped[path, ATTACHMENT] += 1
            else:
                yield from self._visit_file(content, name, directory)

    def _visit_mbox(self, stream: Stream, path: str, directory: str, filename: str) -> Messages:
        raws = mbox.split_messages(stream.read)
        first_raws = list(islice(raws, 2))
        file_role = get_path_role(filename)
        # Many clients save a single message with its envelope line. Such a file is a message, not a mailbox.
        has_message_name = not file_role or (self.source == path and "." in filename)
        if (
            len(first_raws) == 1
            and has_message_name
            and "mbox" not in filename
            and self.source != f"{path}#1"
        ):
            yield self._build_message(first_raws[0], path, directory)
            return
        for position, raw in enumerate(chain(first_raws, raws), 1):
            if raw is None:
                yield SourceMessage(b"", f"{path}#{position}", path, rejection_reason=TOO_LARGE_ERROR)
                continue
            flags = parse_header_flags(raw) if self.is_training else MessageFlags()
            yield SourceMessage(raw, f"{path}#{position}", path, *_apply_gmail_labels(flags, raw, filename))

    def _visit_named_table(self, stream: Stream, path: str, filename: str) -> Messages:
        table = MailTable(stream, filename, self.table_options)
        raws = table.extract_messages()
        labels = table.extract_labels(is_required=self.is_corpus) if self.is_training else {}
        return self._visit_rows(table, path, raws, labels)

    def _visit_nested_table(self, stream: Stream, path: str, directory: str, filename: str) -> Messages:
        """Visit a table in a directory or archive, where it may be an address book or configuration."""
        try:
            table = MailTable(stream, filename, self.table_options)
            has_labels = table.has_labels()
            if filename.endswith(".json") and not has_labels and not table.has_text_column():
                self.statistics.skipped[directory, NOT_MAIL] += 1
            elif has_labels or self.reads_unlabeled_tables:
                # Under an unrecognized header, the only alphabetic column may contain just ids.
                may_infer = has_labels and (not table.header or self.table_options.label_column is not None)
                raws = table.extract_messages(may_infer_column=may_infer)
                labels = table.extract_labels(is_required=False) if self.is_training else {}
                yield from self._visit_rows(table, path, raws, labels)
            else:
                self.statistics.skipped[path, UNLABELED_TABLE] += 1
        except SourceError as error:
            yield SourceMessage(b"", path, path, rejection_reason=str(error))

    def _visit_rows(
        self, table: MailTable, path: str, raws: dict[int, bytes], labels: dict[int, Role]
    ) -> Messages:
        if self.is_training and (description := table.describe_ignored_columns()):
            self.statistics.ignored_columns[path] = description
        self.statistics.is_ordered = True
        for row_number, raw in raws.items():
            name, label = f"{path}#{row_number}", labels.get(row_number)
            if len(raw) > MAX_MESSAGE_BYTES:
                yield SourceMessage(b"", name, path, label, rejection_reason=TOO_LARGE_ERROR)
            elif raw.decode(errors="replace").strip():
                yield SourceMessage(raw, name, path, label)
            else:
                self.statistics.skipped[path, "a row without text"] += 1

    def _build_message(self, raw: bytes | None, path: str, directory: str) -> SourceMessage:
        """Build the record for a file with exactly one message. `raw` is None if the file is too large."""
        filename, directory_name = get_basename(path), get_basename(directory)
        flags = message_flags.parse_filename_flags(directory_name, filename)
        if raw is None:
            return SourceMessage(
                b"", path, directory, flags.role, flags.status, rejection_reason=TOO_LARGE_ERROR
            )
        if mbox.is_mbox(entry := raw[file_types.measure_padding(raw[: archives.HEAD_BYTES]) :]):
            raw = mbox.unwrap_entry(entry)
        elif ".emlx" in filename.lower():
            raw, plist = file_types.split_emlx(raw)
            flags = message_flags.parse_apple_flags(plist)
        if not flags.status:
            flags = _apply_gmail_labels(flags, raw, directory_name)
        elif message_flags.parse_gmail_labels(raw) in ("spam", "trash"):  # imported, and perhaps moved since
            flags = flags._replace(has_junk_flag=True)
        # Its other state headers may be the sender's, or date from before it was saved.
        has_junk_flag = flags.has_junk_flag or (self.is_training and parse_header_flags(raw).has_junk_flag)
        return SourceMessage(raw, path, directory, flags.role, flags.status, has_junk_flag)


def describe_error(error: Exception) -> str:
    return (isinstance(error, OSError) and error.strerror) or str(error)


def _read_small_message(path: str) -> bytes | None:
    """Return the content of `path` if it is shorter than HEAD_BYTES and starts like mail."""
    head = filesystem.read_head(path)
    return head if file_types.starts_like_mail(head) and len(head) < archives.HEAD_BYTES else None


def _apply_gmail_labels(flags: MessageFlags, raw: bytes, container_name: str) -> MessageFlags:
    """Add the role of the Gmail labels in `raw`, unless a `container_name` such as spam.mbox overrides it."""
    role = None if flags.role else message_flags.parse_gmail_labels(raw)
    if role in ("ham", "spam", "drafts") and get_path_role(container_name) in SORTED_ROLES:
        return flags._replace(has_junk_flag=flags.has_junk_flag or role == "spam")
    return flags._replace(role=role) if role else flags
