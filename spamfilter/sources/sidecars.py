"""Reads the files that store the state of other messages: IMAP keywords and Proton Mail's labels.

Dovecot maps the lowercase flags of a Maildir filename to keywords in `dovecot-keywords`. Courier lists the
keywords of each message in `courierimapkeywords/:list`. Proton's export tool writes `ID.metadata.json`
beside `ID.eml`, and the names of the user's own folders in `labels.json`.
"""

import os
import posixpath
import re
from contextlib import suppress
from string import ascii_lowercase
lazy import json
lazy from pathlib import Path

from spamfilter.sources.file_types import MAILDIR_SUBDIRECTORIES
from spamfilter.sources.locations import normalize_path
from spamfilter.sources.message_flags import MAILDIR_FLAGS, has_junk_keyword, merge_provider_roles
from spamfilter.sources.records import Role, SourceMessage
from spamfilter.sources.special_use import get_gmail_label_role

DOVECOT_KEYWORDS = "dovecot-keywords"
COURIER_KEYWORDS = "courierimapkeywords/:list"
PROTON_METADATA = ".metadata.json"
PROTON_LABELS = "labels.json"
PROTON_MESSAGE_SUFFIX = "=.eml"  # the id is in base64
PROTON_SYSTEM_ROLES: dict[str, Role] = {
    **dict.fromkeys(("1", "8"), "drafts"),
    **dict.fromkeys(("2", "7"), "sent"),
    "3": "trash",
    "4": "spam",
}
MAX_SIDECAR_BYTES = 64 * 2**20


def is_sidecar(name: str, head: bytes) -> bool:
    is_proton_file = name.endswith((PROTON_METADATA, PROTON_LABELS)) and b'"Payload"' in head
    return is_proton_file or name.endswith((DOVECOT_KEYWORDS, COURIER_KEYWORDS, f"={PROTON_METADATA}"))


def may_have_sidecar(name: str) -> bool:
    """Return whether the message `name` has a keyword flag or is from Proton's export tool."""
    flags = MAILDIR_FLAGS.search(name)
    return name.endswith(PROTON_MESSAGE_SUFFIX) or (flags is not None and flags[1] != flags[1].upper())


class SidecarIndex:
    """The content of the sidecars that have been added. Its keys are normalized paths."""

    def __init__(self) -> None:
        self.dovecot_keywords: dict[str, dict[str, str]] = {}  # by Maildir and flag
        self.courier_keywords: dict[str, dict[str, list[str]]] = {}  # by Maildir and unique name
        self.proton_label_ids: dict[str, list[str]] = {}  # by message path without a suffix
        self.proton_roles = PROTON_SYSTEM_ROLES.copy()  # by label id

    def load_directory(self, directory: str, filenames: list[str]) -> None:
        """Add the sidecars on disk that describe the `filenames` in `directory`."""
        parent, basename = os.path.split(os.path.abspath(directory))  # noqa: PTH100
        if basename in MAILDIR_SUBDIRECTORIES:
            paths = [posixpath.join(parent, name) for name in (DOVECOT_KEYWORDS, COURIER_KEYWORDS)]
        else:
            names = [name for name in filenames if name.endswith((PROTON_METADATA, PROTON_LABELS))]
            paths = [posixpath.join(directory, name) for name in names]
        for path in map(Path, paths):
            with suppress(OSError):  # the traversal reports a file that exists and is unreadable
                if path.is_file() and path.stat().st_size <= MAX_SIDECAR_BYTES:
                    self.add_file(path.as_posix(), path.read_bytes())

    def add_file(self, name: str, data: bytes) -> None:
        path, text = normalize_path(name), data.decode("utf-8-sig", "replace")
        if path.endswith(DOVECOT_KEYWORDS):
            self.dovecot_keywords[path.removesuffix(DOVECOT_KEYWORDS)] = _parse_dovecot_keywords(text)
        elif path.endswith(COURIER_KEYWORDS):
            self.courier_keywords[path.removesuffix(COURIER_KEYWORDS)] = _parse_courier_keywords(text)
        else:
            if path.endswith(f"={PROTON_METADATA}"):  # a corrupt file must not let spam pass as unlabeled
                self.proton_label_ids[path.removesuffix(PROTON_METADATA)] = []
            with suppress(ValueError, RecursionError):
                self._add_proton_document(path, json.loads(text))

    def _add_proton_document(self, path: str, document: object) -> None:
        match document:
            case {"Payload": {"LabelIDs": list(label_ids)}}:
                self.proton_label_ids[path.removesuffix(PROTON_METADATA)] = list(map(str, label_ids))
            case {"Payload": list(labels)}:
                for label in labels:
                    match label:
                        case {"ID": str(label_id), "Name": str(name)} if not label_id.isdigit():
                            if get_gmail_label_role(name) in ("spam", "ambiguous"):
                                self.proton_roles[label_id] = "ambiguous"  # the user created it

    def annotate_message(self, message: SourceMessage) -> SourceMessage:
        """Return `message` with the role or junk flag that its sidecar gives it."""
        if not (self.dovecot_keywords or self.courier_keywords or self.proton_label_ids):
            return message
        path = normalize_path(message.name)
        directory, filename = posixpath.split(path)
        # Proton writes a directory of parts for a message that it cannot assemble.
        label_ids = self.proton_label_ids.get(path.removesuffix(".eml"), self.proton_label_ids.get(directory))
        if label_ids is not None:
            roles = set(map(self.proton_roles.get, label_ids))
            return message._replace(role=merge_provider_roles(roles) if roles else "unknown")
        maildir = directory[: directory.rfind("/") + 1]
        flags = MAILDIR_FLAGS.search(filename)
        keywords_by_flag = self.dovecot_keywords.get(maildir, {})
        keywords = [keywords_by_flag.get(flag, "") for flag in flags[1]] if flags else []
        keywords += self.courier_keywords.get(maildir, {}).get(filename.partition(":")[0], [])
        return message._replace(has_junk_flag=True) if has_junk_keyword(keywords) else message


def _parse_dovecot_keywords(text: str) -> dict[str, str]:
    """Parse lines such as "0 $Junk", in which index 0 stands for the flag "a"."""
    keywords = dict(re.findall(r"(?m)^\s*(\d+)[ \t]+(\S+)", text))
    return {flag: keywords.get(str(index), "") for index, flag in enumerate(ascii_lowercase)}


def _parse_courier_keywords(text: str) -> dict[str, list[str]]:
    """Parse one keyword per line, a blank line, and then lines such as "NAME:0 2" with their indexes."""
    header, _, body = text.replace("\r\n", "\n").partition("\n\n")
    keywords = {str(index): keyword for index, keyword in enumerate(header.splitlines())}
    entries = (line.partition(":") for line in body.splitlines())
    return {name: [keywords.get(index, "") for index in indexes.split()] for name, _, indexes in entries}
