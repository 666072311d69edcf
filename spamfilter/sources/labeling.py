"""Assigns each message its label, or skips it.

A message whose role contradicts the requested label is skipped and counted. The exception is a mailbox or
message that the user named explicitly, since that is how misclassifications are corrected.
"""

# ruff: noqa: PTH112, PTH113
import os
from collections.abc import Iterable, Iterator
from contextlib import closing
from functools import cache, cached_property

from spamfilter.mail.raw import Label, Mail
from spamfilter.sources import filesystem, special_use
from spamfilter.sources.file_types import MAILDIR_FILENAME, MAILDIR_SUBDIRECTORIES
from spamfilter.sources.layout import SourceLayout, scan_archive, scan_directory
from spamfilter.sources.locations import get_basename, get_mailbox, is_within, normalize_path
from spamfilter.sources.message_flags import parse_filename_label
from spamfilter.sources.records import ReadStatistics, Role, SourceMessage, TableOptions
from spamfilter.sources.unread import UnreadBuffer

UNLABELED = "not labeled"
FLAGGED_AS_JUNK = "flagged as junk; move it to Junk, or clear the flag"
SKIP_REASONS: dict[Role | None, str] = {
    "ham": "stored as ham",
    "spam": "stored as spam",
    "ambiguous": "its mailbox or label may or may not mean spam; name it with --ham or --spam",
    "trash": "deleted",
    "drafts": "drafts",
    "unsure": "not sorted yet",
    "blank": "a row without a label",
    "unknown": "its .metadata.json is corrupt or has no labels",
}
NEUTRAL_ROLES = (None, "inbox", "archive")  # a message can be there without anyone having reviewed it
LINGSPAM_VERSIONS = {"bare", "lemm", "lemm_stop", "stop"}  # each has all the messages


class Labeler:
    """The labeling rules for one source. If `label` is None, the source must provide the labels."""

    def __init__(
        self, source: str, path: str, label: Label | None, table: TableOptions, statistics: ReadStatistics
    ) -> None:
        self.source, self.path, self.label = source, path, label
        self.table_options, self.statistics = table, statistics
        self.is_file, self.is_directory = os.path.isfile(path), os.path.isdir(path)
        self.source_role = _get_basename_role(source)
        # `label` overrides the source's name. An inbox that is named directly may be unsorted.
        is_overridden = label not in (None, self.source_role) or self.source_role == "inbox"
        self.inherited_role = None if is_overridden else self.source_role
        self.get_location_role = cache(self._get_location_role)
        self.has_junk_substring = cache(special_use.has_junk_substring)
        self.is_public_corpus = cache(filesystem.is_public_corpus)
        self.lingspam_version: str | None = None

    def label_messages(self, messages: Iterable[SourceMessage]) -> Iterator[Mail]:
        with closing(UnreadBuffer(self.statistics)) as unread_buffer:
            for message in messages:
                unread_buffer.has_read_mail |= message.status == "read"
                label, skip_reason = self._decide_label(message)
                if message.rejection_reason and (label or skip_reason == UNLABELED):
                    yield self.build_mail(message, label)  # the unreadable file may contain labels
                elif skip_reason:
                    location = message.name if message.role == "blank" else message.location
                    self.statistics.skipped[location, skip_reason] += 1
                elif label == "ham" and not self.label and self._is_unreviewed(message):
                    unread_buffer.add_message(message)
                else:
                    yield self.build_mail(message, label)
            for message in unread_buffer.drain_messages():
                yield self.build_mail(message, "ham")

    def build_mail(self, message: SourceMessage, label: Label | None = None) -> Mail:
        """Convert `message` to a Mail, and count it as accepted unless it was rejected."""
        if not message.rejection_reason:
            self.statistics.accepted[message.location, label] += 1
        return Mail(
            message.raw,
            message.name,
            label,
            public=self.is_public_corpus(message.name[: message.name.rfind("/") + 1]),
            refusal=message.rejection_reason,
            sure=self._is_correction(message),
            sent=label != "spam" and self._is_sent(message),
            mailbox=get_mailbox(message.name),
        )

    def _is_correction(self, message: SourceMessage) -> bool:
        return self.label is not None and message.name == self.source

    def _is_sent(self, message: SourceMessage) -> bool:
        if message.role in (None, "ham"):
            return self.get_location_role(message.location, self.source_role) == "sent"
        return message.role == "sent"

    def _is_unreviewed(self, message: SourceMessage) -> bool:
        if message.status not in ("new", "unread") or message.role:
            return False
        return self.get_location_role(message.location, self.source_role) in NEUTRAL_ROLES

    def _decide_label(self, message: SourceMessage) -> tuple[Label | None, str | None]:
        """Return (label, None), or (None, the reason for skipping `message`)."""
        if self._is_correction(message):
            return self.label, None
        if message.role and self._is_duplicate_lingspam_version(message):
            return None, f"the same mail as in {self.lingspam_version}"
        role = self._resolve_role(message)
        if (self.label or role) == "ham" and self._may_be_junk(message):
            role = "ambiguous"
        label = self._select_label(role)
        if not label:
            return None, SKIP_REASONS.get(role, UNLABELED)
        # The flag may be another filter's error, so it is no label. It is expected in a Junk mailbox.
        if label == "ham" and self.source_role != "spam" and self._has_junk_flag(message):
            return None, FLAGGED_AS_JUNK
        return label, None

    def _has_junk_flag(self, message: SourceMessage) -> bool:
        """Check all the sidecars of an archive too: a filename does not show that Courier has keywords."""
        is_in_maildir = get_basename(message.location) in MAILDIR_SUBDIRECTORIES
        if is_in_maildir and self.is_file and self._can_scan_layout(message) and self.layout.sidecars:
            message = self.layout.sidecars.annotate_message(message)
        return message.has_junk_flag

    def _select_label(self, role: Role | None) -> Label | None:
        if (role == "ham" or role == "spam") and self.label in (None, role):
            return role
        return self.label if role is None or (role, self.label) == ("other", "ham") else None

    def _may_be_junk(self, message: SourceMessage) -> bool:
        """Return whether the only evidence is an unrecognized mailbox name such as "probably-spam"."""
        if message.role or not is_within(message.location, self.source):
            return False
        if not self.has_junk_substring(message.location[len(self.source) :]):
            return False
        is_unrecognized = self.get_location_role(message.location, None) in NEUTRAL_ROLES
        return is_unrecognized and not self._find_dataset_label(message)

    def _is_duplicate_lingspam_version(self, message: SourceMessage) -> bool:
        version = get_basename(message.location.rpartition("/")[0])
        if version not in LINGSPAM_VERSIONS:
            return False
        self.lingspam_version = self.lingspam_version or version
        return version != self.lingspam_version

    def _resolve_role(self, message: SourceMessage) -> Role | None:
        """Use the flags of `message`, else the names in its path, else the layout of the whole source."""
        role = message.role or self.get_location_role(message.location, self.inherited_role)
        if not message.role and self.is_file and not self.get_location_role(message.location, None):
            role = self._find_dataset_label(message) or role  # "spam.zip" may contain both classes
        if role == "ambiguous":
            return self._resolve_ambiguous_role(message)
        if role in ("inbox", "sent"):
            return "ham"
        if role in (None, "archive"):
            return self._find_dataset_label(message) or self._infer_role_from_layout(message)
        return role

    def _resolve_ambiguous_role(self, message: SourceMessage) -> Role:
        """Use `label` if the user named that mailbox. In a dataset, "phishing" beside "ham" is spam."""
        if self.label and self.source_role in ("ambiguous", self.label):
            return self.label
        is_in_dataset = not message.role and self._can_scan_layout(message) and self.layout.is_dataset
        return "spam" if is_in_dataset else "ambiguous"

    def _get_location_role(self, location: str, root_role: Role | None) -> Role | None:
        if is_within(location, self.source):
            return special_use.get_path_role(location[len(self.source) :], root_role)
        return "sent" if _get_basename_role(location) == "sent" else None  # the source is one message

    def _find_dataset_label(self, message: SourceMessage) -> Role | None:
        """Return the label from an index elsewhere in the source or, in a corpus, from the filename."""
        if not self._can_scan_layout(message):
            return None
        if self.layout.index_labels and (label := self.layout.index_labels.get(normalize_path(message.name))):
            return label
        return None if self.label else parse_filename_label(get_basename(message.name))

    def _infer_role_from_layout(self, message: SourceMessage) -> Role | None:
        """Return "ham" for a Maildir beside a Junk mailbox, and "other" for any other mail beside one."""
        is_in_maildir = get_basename(message.location) in MAILDIR_SUBDIRECTORIES
        if not self._can_scan_layout(message):  # in a pipe, a Junk mailbox may still follow
            return "other" if is_in_maildir and message.name != self.source else None
        if not self.layout.has_junk:
            return None
        is_maildir = self.layout.has_maildir or MAILDIR_FILENAME.match(get_basename(message.name))
        return "ham" if is_in_maildir and is_maildir else "other"

    def _can_scan_layout(self, message: SourceMessage) -> bool:
        """Return whether the source is a directory or archive on disk, not a message, mbox, table or pipe."""
        if not self.is_file:
            return self.is_directory
        is_numbered = message.location == self.source and get_basename(message.name).isdigit()
        return message.name != self.source and not is_numbered

    @cached_property
    def layout(self) -> SourceLayout:
        if self.is_file:
            return scan_archive(self.source, self.path, self.table_options)
        return scan_directory(self.path)


def _get_basename_role(path: str) -> Role | None:
    *_, parent, name = normalize_path(path).split("/")
    return special_use.get_path_role(parent if name in (*MAILDIR_SUBDIRECTORIES, "mbox") else name)
