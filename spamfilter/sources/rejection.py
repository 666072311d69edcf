"""Diagnoses files that cannot be read as mail. Each function returns a rejection reason, or None.

Bare text is a valid message, so text is rejected only on clear evidence. A file that starts with mail
headers is never rejected, since its sender controls the content after them.
"""

import io
import re
from itertools import islice

from spamfilter.sources import archives, file_types, mbox
from spamfilter.sources.file_types import SAMPLE_BYTES

DOVECOT_HINT = "name the copy that `doveadm -o namespace/inbox/separator=/ backup -u USER mbox:DIR` makes"
EXPORT_HINT = "export the mail from a mail client, as .eml files or an mbox"
UNPACK_HINT = "unpack it first"
RETRAIN_HINT = "it contains no messages, so train on the mail that it was built from"

# These formats may contain mail, so they are reported even where other files are skipped.
UNSUPPORTED_CONTAINERS = {
    b"version https://git-lfs": "a Git LFS pointer; fetch the file itself with `git lfs pull`",
    b"Dovecot-LZ4": f"mail that Dovecot has compressed with LZ4; {DOVECOT_HINT}",
    b"CRYPTED\3\7": f"mail that Dovecot has encrypted; {DOVECOT_HINT}",
    b"2 M1e C": f"mail in Dovecot's dbox format; {DOVECOT_HINT}",
    b"\x04\x22\x4d\x18": f"compressed with LZ4; {UNPACK_HINT}",
    b"\x1f\x9d": f"compressed with `compress`; {UNPACK_HINT}",
    b"7z\xbc\xaf": f"a 7z archive; {UNPACK_HINT}",
    b"Rar!\x1a": f"a RAR archive; {UNPACK_HINT}",
    b"!BDN": f"an Outlook PST file; {EXPORT_HINT}",
    b"\xcf\xad\x12\xfe": f"an Outlook Express mailbox; {EXPORT_HINT}",
    b"\1\1\1\1\n": f"an MMDF mailbox; {EXPORT_HINT}",
    b"BABYL OPTIONS:": f"a Babyl mailbox; {EXPORT_HINT}",
    b"\xd0\xcf\x11\xe0": "an Outlook .msg or Excel .xls file; save a message as .eml, and a table as CSV",
    b"age-encryption.org/": "encrypted with age; decrypt it first",
    b"-----BEGIN PGP MESSAGE": "encrypted with PGP; decrypt it first",
}
OTHER_FORMATS = {
    rb"From [^\r\n]*\r[\w-]+:": "a mailbox with classic Mac OS line endings; change each CR to LF",
    rb'\{"format": "spamfilter"': "a model's export, not mail; load it with `spamfilter import`",
    rb"%PDF-": "a PDF document, not mail",
    rb"\{\\rtf": "an RTF document, not mail",
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a": "an image, not mail",
    rb"SQLite format 3\0": "an SQLite database, such as a filter's model, not mail",
    rb"(?s).{12}(?:b1\x05\0|\0\x051b|a\x15\x06\0)": f"a Berkeley DB, as bogofilter uses; {RETRAIN_HINT}",
    rb"v\t\d+\tdb_version": f"a backup of SpamAssassin's word list; {RETRAIN_HINT}",
    rb"(?:\S+ \d+ \d+(?: \d{8})?\r?\n){3}": f"a word list, as bogofilter writes; {RETRAIN_HINT}",
    rb"(?:[^\s,]+(?:,[\d.]+){2,}\r?\n){10}": f"a list of counts; {RETRAIN_HINT}",
    rb"(?:%.*\n|\r?\n)*@(?i:relation) ": "a Weka ARFF file; save it as CSV",
    rb"(?s)PK.{28}mimetypeapplication/vnd\.oasis": "an OpenDocument file; save a table as CSV",
}
OLM_DIRECTORY = "com.microsoft.__"  # the prefix of its directories of messages and attachments
CONTAINER_SUFFIXES = (".mbox", ".mbx", ".zip", ".tar", ".tgz", ".parquet", ".xlsx")
DATA_SUFFIXES = tuple(".xml .yaml .yml .toml .ini .conf .log .sql .vcf .ldif .py .sh .ipynb .svg".split())
NON_TEXT_BYTES = bytes([*range(8), *range(16, 27), *range(28, 32)])
MAX_NON_TEXT_FRACTION = 0.02


def diagnose_unsupported_container(head: bytes) -> str | None:
    formats = UNSUPPORTED_CONTAINERS.items()
    return next((f"it is {description}" for prefix, description in formats if head.startswith(prefix)), None)


def diagnose_path(path: str) -> str | None:
    """Check the `path` of a directory or an archive member."""
    return f"it is an Outlook for Mac archive (.olm); {EXPORT_HINT}" if OLM_DIRECTORY in path else None


def diagnose_signature(head: bytes) -> str | None:
    sample, formats = head[:SAMPLE_BYTES], OTHER_FORMATS.items()
    reasons = (f"it is {description}" for pattern, description in formats if re.match(pattern, sample))
    return diagnose_unsupported_container(head) or next(reasons, None)


def diagnose_message(filename: str, head: bytes) -> str | None:
    if not head or file_types.starts_like_mail(head):
        return None
    if len(mbox.ENVELOPE.findall(head)) > 1 and not _is_binary(head):
        return "it is a mailbox with other text above its first 'From ' line; remove that text"
    return diagnose_signature(head) or _diagnose_text(filename, head)


def diagnose_single_message(raw: bytes) -> str | None:
    """Check that `raw` is one message. A "From " line in its body is text unless headers follow it."""
    raw = raw[file_types.measure_padding(raw) :]
    if not mbox.is_mbox(raw):
        return diagnose_message("", raw[: archives.HEAD_BYTES])
    later_entries = islice(mbox.split_messages(io.BytesIO(raw).read), 1, None)
    if any(entry and file_types.has_headers(entry) for entry in later_entries):
        return "it is a mailbox; send its messages one at a time, or use `spamfilter train`"
    return None


def diagnose_table(filename: str, head: bytes) -> str | None:
    if head.startswith((file_types.PARQUET_SIGNATURE, *archives.ZIP_SIGNATURES)):
        return diagnose_signature(head)
    if head.lstrip().lower().startswith((b"<!doctype html", b"<html")):
        return "it is a web page, not a table; download the raw file"
    return diagnose_signature(head) or _diagnose_text(filename, head)


def _diagnose_text(filename: str, head: bytes) -> str | None:
    suffix = filename[filename.rfind(".") :]
    if _is_binary(head):
        return "it is binary data, not mail"
    if suffix in CONTAINER_SUFFIXES:
        return f"its content does not match the suffix {suffix}; a download may have failed"
    return f"it is a {suffix} file, not mail" if suffix in DATA_SUFFIXES else None


def _is_binary(head: bytes) -> bool:
    sample = head[:SAMPLE_BYTES]
    non_text_count = len(sample) - len(sample.translate(None, NON_TEXT_BYTES))
    return non_text_count > max(2, MAX_NON_TEXT_FRACTION * len(sample))
