"""Detects the type of a file from its name and its first bytes."""

import re
from codecs import BOM_UTF8

from spamfilter.sources.column_names import starts_like_table
from spamfilter.sources.locations import get_basename
from spamfilter.sources.mbox import is_mbox

SAMPLE_BYTES = 4096
PARQUET_SIGNATURE = b"PAR1\x15"
TABLE_SUFFIXES = (".csv", ".tsv", ".tab", ".json", ".jsonl", ".ndjson", ".parquet", ".xlsx", ".xlsm")
MESSAGE_SUFFIXES = (".eml", ".emlx")
MAILDIR_SUBDIRECTORIES = ("cur", "new")
MAILDIR_FILENAME = re.compile(r"\d{9,}[._]\S+\.\S|.*[:;!]2,")  # time, serial number and host; or flags
IGNORED_DIRECTORIES = {".git", ".hg", ".svn", ".notmuch", "__MACOSX", "MailData"}  # the last has signatures
ATTACHMENT_DIRECTORY = re.compile(r"(?i)(?:^|[/#])attachments?[ _-]?\d*(?:/|$)")
IGNORED_NAME = re.compile(r"\A[.,]|(?:\.lock|\.emlxpart|\.mozeml|\.wdseml|~)\Z")
DOCUMENTATION_PREFIXES = ("readme", "license", "licence", "copying", "summary.txt")
METADATA_NAME = re.compile(r"dovecot[.-]\S+|courierimap\w+|maildir(?:size|folder)|subscriptions|cmds|.*\.msf")
FIRST_HEADER = re.compile(rb"[\w-]+:")
COMMON_HEADER = re.compile(rb"(?im)^(?:from|to|subject|date|received|return-path|message-id|content-type):")


def is_ignored_file(filename: str) -> bool:
    """Match hidden files, locks, backups, indexes, metadata, and messages that MH has deleted (",12")."""
    return IGNORED_NAME.search(filename) is not None or is_metadata_file(filename)


def is_metadata_file(filename: str) -> bool:
    """Match the documentation and indexes that datasets and mail software store beside messages."""
    is_match = filename.startswith(DOCUMENTATION_PREFIXES) or METADATA_NAME.fullmatch(filename) is not None
    return is_match and not filename.endswith(MESSAGE_SUFFIXES)


def is_message_file(directory: str, filename: str) -> bool:
    """Return whether the path alone identifies a single message, even if its body quotes an mbox."""
    is_in_maildir = get_basename(directory) in MAILDIR_SUBDIRECTORIES and MAILDIR_FILENAME.match(filename)
    return bool(is_in_maildir) or filename.endswith(MESSAGE_SUFFIXES)


def is_attachment_directory(relative_path: str) -> bool:
    """Match the directories in which Apple Mail and exporters store attachments, but not a Maildir."""
    is_maildir = get_basename(relative_path) in MAILDIR_SUBDIRECTORIES
    return not is_maildir and ATTACHMENT_DIRECTORY.search(relative_path) is not None


def may_be_mail(filename: str, head: bytes) -> bool:
    return filename.endswith((".txt", ".mbox")) or filename.isdigit() or has_headers(head)


def has_headers(head: bytes) -> bool:
    return bool(FIRST_HEADER.match(head) and COMMON_HEADER.search(head))


def starts_like_mail(head: bytes) -> bool:
    return has_headers(head) or is_mbox(head)


def is_table(filename: str, head: bytes) -> bool:
    if filename.endswith(TABLE_SUFFIXES) or head.startswith(PARQUET_SIGNATURE) or _is_workbook(head):
        return True
    if head.startswith(b"From ") or has_headers(head) or b"\0" in head:
        return False
    return starts_like_table(head[:SAMPLE_BYTES].decode(errors="replace"))


def _is_workbook(head: bytes) -> bool:
    first_member_names = (b"[Content_Types].xml", b"_rels/", b"docProps/", b"xl/")  # at offset 30 of a zip
    return head.startswith(b"PK") and head.startswith(first_member_names, 30) and b"xl/" in head


def measure_padding(head: bytes) -> int:
    """Return the length in bytes of a leading byte-order mark and blank lines."""
    return len(head) - len(head.removeprefix(BOM_UTF8).lstrip(b"\r\n"))


def split_emlx(emlx: bytes) -> tuple[bytes, bytes]:
    """Return the message and the property list of an Apple Mail file, whose first line is the length."""
    length = re.match(rb"(?:\xef\xbb\xbf)?(\d{1,10}) *(?:\r?\n|\r)", emlx)
    if not length:
        return emlx, b""
    end = length.end() + int(length[1])
    if (plist_offset := emlx.find(b"<?xml", end)) > 0:  # it is later if line ends were converted to CRLF
        end = plist_offset
    return emlx[length.end() : end], emlx[end:]
