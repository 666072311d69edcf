"""Parses index files, which list message paths with their labels, in the TREC and CSDMC2010 formats."""

# ruff: noqa: PTH112, PTH113, PTH118, PTH119, PTH120
import os
import re
from codecs import BOM_UTF8

from spamfilter.errors import SourceError
from spamfilter.mail.raw import Label
from spamfilter.sources.filesystem import read_head
from spamfilter.sources.locations import normalize_path

CSDMC_FILENAME = "spamtrain.label"
INDEX_FILENAMES = ("index", CSDMC_FILENAME)
TREC_LINE = re.compile(rb"(?i)(?:(ham)|spam)\s+([^\0]+)")
CSDMC_LINE = re.compile(rb"(?:(1)|0)\s+(TRAIN_\d+\.eml)")  # 1 is ham

type IndexEntry = tuple[Label, str]  # a message's label and path


def find_index(path: str) -> str | None:
    """Return `path` if it is an index, or the index of the directory at `path`."""
    candidates = [f"{path}/index", f"{path}/full/index"] if os.path.isdir(path) else [path]
    return next(filter(_is_index_file, candidates), None)


def _is_index_file(path: str) -> bool:
    """Return whether `path` is an index. Under a nonstandard filename, its first message must exist."""
    if not os.path.isfile(path):
        return False
    head = read_head(path)
    entry = _parse_first_entry(path, head)
    return entry is not None and (is_index(os.path.basename(path), head) or os.path.isfile(entry[1]))


def is_index(filename: str, head: bytes) -> bool:
    return filename.lower() in INDEX_FILENAMES and _parse_first_entry(filename, head) is not None


def parse_index(index_path: str, data: bytes) -> list[IndexEntry]:
    entries = []
    for line_number, line in enumerate(data.removeprefix(BOM_UTF8).splitlines(), 1):
        if entry := _parse_entry(index_path, line):
            entries.append(entry)
        elif line.strip():
            raise SourceError(f"line {line_number} is not 'ham PATH' or 'spam PATH'")
    return entries


def parse_label_map(index_path: str, data: bytes) -> dict[str, Label]:
    return {normalize_path(path): label for label, path in parse_index(index_path, data)}


def _parse_first_entry(index_path: str, head: bytes) -> IndexEntry | None:
    return _parse_entry(index_path, re.split(rb"[\r\n]", head.removeprefix(BOM_UTF8).lstrip(), maxsplit=1)[0])


def _parse_entry(index_path: str, line: bytes) -> IndexEntry | None:
    is_csdmc = index_path.lower().endswith(CSDMC_FILENAME)
    match = (CSDMC_LINE if is_csdmc else TREC_LINE).fullmatch(line.strip())
    if not match:
        return None
    name = os.fsdecode(match[2]).replace("\\", "/")
    path = os.path.join(os.path.dirname(index_path), f"TRAINING/{name}" if is_csdmc else name)
    return "ham" if match[1] else "spam", path.replace(os.sep, "/")
