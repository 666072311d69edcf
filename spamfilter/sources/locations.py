"""String operations on source names, in which "/" separates directories and "#" selects part of a file."""

import os
import posixpath

COMPRESSED_SUFFIXES = (".gz", ".bz2", ".xz", ".zst")


def normalize_filename(path: str) -> str:
    """Return the last component of `path` in lower case, without a compression suffix."""
    filename = path.rpartition("/")[2].lower()
    return filename.rpartition(".")[0] if filename.endswith(COMPRESSED_SUFFIXES) else filename


def normalize_path(name: str) -> str:
    """Return `name` as an absolute path in which "/" replaces "#", so that equal locations compare equal."""
    return posixpath.normpath(os.path.abspath(name).replace(os.sep, "/").replace("#", "/"))  # noqa: PTH100


def get_basename(name: str) -> str:
    return name.rpartition("/")[2].rpartition("#")[2]


def is_within(name: str, ancestor: str) -> bool:
    separator = name[len(ancestor) : len(ancestor) + 1]
    return name.startswith(ancestor) and (separator in ("", "/", "#") or ancestor.endswith("/"))


def get_mailbox(message_name: str) -> str:
    """Return the mbox, table, Maildir or directory of `message_name`. Models store a hash of the result."""
    path, separator, position = message_name.rpartition("#")
    if separator and position.isdigit():
        return path
    return message_name.rpartition("/")[0].removesuffix("/cur").removesuffix("/new")
