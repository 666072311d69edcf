"""CSV output of the vocabulary, with tokens escaped against formula injection."""

from itertools import pairwise
from typing import Any, TextIO

import numpy as np
from msgspec import json
from numpy.typing import NDArray

from spamfilter.inspection.vocabulary import WordColumns

# A spreadsheet parses a cell that starts with one of these, or with a digit, as a formula, number or date.
# A leading apostrophe makes the cell text.
FORMULA_PREFIXES = frozenset("-=+@'")
ROWS_PER_CHUNK = 10_000


def write_csv(columns: WordColumns, file: TextIO) -> None:
    file.write("\ufeff")  # Excel needs the byte order mark to detect UTF-8
    file.write(",".join(columns) + "\n")
    for start in range(0, len(columns["token"]), ROWS_PER_CHUNK):
        tokens, *statistics = (column[start : start + ROWS_PER_CHUNK] for column in columns.values())
        file.write(_format_rows(list(map(_escape_token, tokens)), statistics))


def _format_rows(token_cells: list[str], statistics: list[NDArray[Any]]) -> str:
    """Format CSV rows. Most rows repeat the previous row's `statistics`, so each run is formatted once."""
    differs_from_previous = np.any([column[1:] != column[:-1] for column in statistics], axis=0)
    run_starts = [0, *(np.flatnonzero(differs_from_previous) + 1).tolist()]
    suffixes = [
        f",{row}\n" for row in _format_numbers([column[run_starts].tolist() for column in statistics])
    ]
    runs = (token_cells[start:end] for start, end in pairwise([*run_starts, len(token_cells)]))
    return "".join([suffix.join(run) + suffix for suffix, run in zip(suffixes, runs, strict=True)])


def _escape_token(token: str) -> str:
    first_character = token[:1]
    if first_character in FORMULA_PREFIXES or first_character.isdecimal():
        token = "'" + token
    if '"' in token or "," in token or "\n" in token or "\r" in token:
        token = '"' + token.replace('"', '""') + '"'
    return token


def _format_numbers(columns: list[list[float]]) -> list[str]:
    """Join each row of `columns` with commas. The JSON encoder is several times faster than pandas or csv."""
    rows = list(zip(*columns, strict=True))
    return json.encode(rows).decode().removeprefix("[[").removesuffix("]]").split("],[")
