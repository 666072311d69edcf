"""Locate and read the public corpora, which docs/development.md lists."""

import os
from pathlib import Path

CORPORA_VARIABLE = "SPAMFILTER_CORPORA"

# Read on import, because each test runs without the SPAMFILTER_ variables.
_corpora_path = os.environ.get(CORPORA_VARIABLE)


def get_corpora_directory() -> Path | None:
    """Return the directory that $SPAMFILTER_CORPORA names, or None if it is not set."""
    return Path(_corpora_path).resolve() if _corpora_path else None


def read_stream(directory: Path) -> list[tuple[str, bytes]]:
    """Return the (label, raw message) pairs that the index in `directory` lists, in order."""
    rows = [line.split() for line in (directory / "index").read_text().splitlines()]
    return [(label, (directory / name).read_bytes()) for label, name in rows]
