"""Identifies the text and label columns of a table, by name or by content.

If several columns match, or a label is unknown, the error names the candidates and the option to use.
"""

import re
from collections import Counter
from collections.abc import Container, Iterable, Iterator, Set
from itertools import islice

from spamfilter.errors import SourceError
from spamfilter.mail.raw import Label
from spamfilter.sources import column_names
from spamfilter.sources.archives import Stream
from spamfilter.sources.column_names import (
    BOOLEAN_NAMES,
    BOOLEANS,
    LABEL_NAMES,
    NULL_VALUES,
    SUBJECT_NAMES,
    TEXT_NAMES,
    normalize_cell,
)
from spamfilter.sources.records import Role, TableOptions
from spamfilter.sources.table_formats import SAMPLE_ROW_COUNT, read_grid
from spamfilter.sources.table_header import is_boolean_column, is_prose, split_header
from spamfilter.sources.table_rows import build_row_message

NO_COLUMN = "none"
MAX_NUMERIC_COLUMNS = 40  # a table of word counts has more
LABEL_VALUE = re.compile(r"[\w /.-]{1,30}")
LETTER = re.compile(r"[^\W\d]")
ADDRESS = re.compile(r"\s*\S+@\S+\s*")
SUBJECT_SUFFIX = re.compile(r"subject(?: ?(?:line|text|header))?$")
LABEL_NAME_HINT = re.compile(r"label|class|categor|spam|phish|predict|verdict|result")


class MailTable:
    """A table with one message per row. A `column` is a 0-based index; `header` may be empty."""

    def __init__(self, stream: Stream, filename: str, options: TableOptions) -> None:
        keywords = column_names.get_column_names(options).union(column_names.build_label_map(options))
        grid = read_grid(stream, filename, keywords)
        self.options, self.delimiter = options, grid.delimiter
        self.header, self.rows = split_header(grid, options)
        self.sample_rows = list(islice(self.rows.values(), SAMPLE_ROW_COUNT))
        self.columns = range(len(self.sample_rows[0]) if self.sample_rows else 0)
        self.message_columns: set[int] = set()  # those that `extract_messages` has read
        self.ignores_labels = options.label_column == NO_COLUMN and NO_COLUMN not in self.header

    def has_labels(self) -> bool:
        return bool(self.rows and self._find_label_columns())

    def has_text_column(self) -> bool:
        return bool(self.options.text_column or self._find_columns(column_names.ALL_TEXT_NAMES))

    def extract_messages(self, *, may_infer_column: bool = True) -> dict[int, bytes]:
        """Return the raw messages by row number. With `may_infer_column`, the text may have any name."""
        if not self.rows:
            return {}
        column = self._find_text_column(may_infer_column)
        # Some writers do not quote delimiters, so the text overflows into unnamed columns.
        may_overflow = self.header and not any(self.header[column + 1 :])
        subject_column = next((other for other in self._find_subject_columns() if other != column), None)
        html_columns = [other for other, name in enumerate(self.header) if "html" in name]
        text_columns = self.columns[column:] if may_overflow else [column]
        self.message_columns = {*text_columns, *html_columns}
        if subject_column is not None:
            self.message_columns.add(subject_column)
        raws = {}
        for row_number, row in self.rows.items():
            cells = [row[other] for other in text_columns]
            while cells and not cells[-1]:
                cells.pop()
            cells = cells or [row[other] for other in html_columns if "<" in row[other]][:1]
            subject = None if subject_column is None else row[subject_column]
            raws[row_number] = build_row_message(self.delimiter.join(cells), subject)
        return raws

    def extract_labels(self, *, is_required: bool) -> dict[int, Role]:
        """Validate all labels and return them by row number. The result is empty for an unlabeled table."""
        if not self.rows:
            return {}
        if columns := self._find_label_columns():
            labels, *alternatives = map(self._parse_labels, columns)
            if any(alternative != labels for alternative in alternatives):
                self._require_one_column(columns, "label")
            return labels
        self._reject_unknown_labels()
        if is_required:
            raise SourceError(
                "it has no labels; if it is all of one class, give the label with --ham or --spam,"
                f" or else use --label-column (the columns are {self._format_columns(self.columns)})"
            )
        return {}

    def describe_ignored_columns(self) -> str:
        """List the columns that have words but are neither labels nor read by `extract_messages`."""
        used_columns = self.message_columns.union(self._find_label_columns() if self.rows else ())
        columns = [
            column for column in self.columns if column not in used_columns and self._has_words(column)
        ]
        return self._format_columns(columns) if columns else ""

    def _find_text_column(self, may_infer: bool) -> int:
        if self.options.text_column:
            return self._resolve_column(self.options.text_column)
        alphabetic = [column for column in self.columns if any(map(LETTER.search, self._iter_cells(column)))]
        filled_columns = {column for column, cell in enumerate(self.sample_rows[0]) if cell}
        if len(filled_columns.difference(alphabetic)) > MAX_NUMERIC_COLUMNS:
            raise SourceError("it is a table of counts, with no messages; train on the mail that was counted")
        candidates = [column for column in alphabetic if not ADDRESS.fullmatch(self.sample_rows[0][column])]
        fallback_columns = self._find_columns(column_names.FALLBACK_TEXT_NAMES)
        columns = self._find_columns(TEXT_NAMES) or [
            other for other in fallback_columns if other in candidates
        ]
        subject_columns = self._find_subject_columns()
        if len(columns) > 1 and subject_columns:
            bodies = [column for column in columns if not self._starts_with(column, subject_columns[0])]
            columns = bodies or columns
        if not columns and may_infer:
            label_columns = self._find_label_columns() or self._find_columns(LABEL_NAMES)
            columns = [column for column in candidates if column not in label_columns]
            columns = self._narrow_to_prose(columns, subject_columns)
        return self._require_one_column(columns, "text")

    def _narrow_to_prose(self, columns: list[int], subject_columns: list[int]) -> list[int]:
        """Return the longest of `columns` if it alone has prose, apart from subjects. Else return all."""
        samples = {
            column: list(islice(self._iter_cells(column), SAMPLE_ROW_COUNT))
            for column in columns
            if column not in subject_columns
        }
        prose_columns = [column for column, cells in samples.items() if is_prose(cells)]
        longest_columns = sorted(samples, key=lambda column: sum(map(len, samples[column])))[-1:]
        return prose_columns if prose_columns and prose_columns == longest_columns else columns

    def _find_subject_columns(self) -> list[int]:
        """Return the columns of subjects, best first. One such as "has_subject" has no words."""
        suffixed = [column for column, name in enumerate(self.header) if SUBJECT_SUFFIX.search(name)]
        other_columns = filter(self._has_words, suffixed + self._find_columns(SUBJECT_NAMES))
        return [*self._find_columns({"subject"}), *other_columns]

    def _has_words(self, column: int) -> bool:
        return any(LETTER.search(value) and value not in BOOLEANS for value in self._iter_values(column))

    def _starts_with(self, column: int, prefix_column: int) -> bool:
        return all(row[column].strip().startswith(row[prefix_column].strip()) for row in self.sample_rows)

    def _find_label_columns(self) -> list[int]:
        """Return the columns with known labels. Prefer words to booleans, which need a known name."""
        if self.options.label_column:
            return [] if self.ignores_labels else [self._resolve_column(self.options.label_column)]
        named_columns = self._find_columns(LABEL_NAMES | BOOLEAN_NAMES.keys())
        words = column_names.build_label_map(self.options).keys() - BOOLEANS
        word_columns = [column for column in self.columns if self._has_majority_in(column, words)]
        if word_columns := list(filter(self._has_unambiguous_label, word_columns)):
            return [column for column in word_columns if column in named_columns] or word_columns
        columns = named_columns if self.header else self.columns
        return [column for column in columns if self._has_majority_in(column, self._get_label_map(column))]

    def _has_unambiguous_label(self, column: int) -> bool:
        """Require a spam label or "ham": a column with only "normal" or "good" may be a priority."""
        label_map = self._get_label_map(column)
        return any(label_map.get(value) == "spam" or value == "ham" for value in self._iter_values(column))

    def _parse_labels(self, column: int) -> dict[int, Role]:
        label_map = self._get_label_map(column)
        values = {row_number: normalize_cell(row[column]) for row_number, row in self.rows.items()}
        if not self.header and is_boolean_column(list(values.values())):
            raise SourceError(
                f"cannot tell whether {self.sample_rows[0][column]!r} in the first row is a label or a name;"
                " if it names the column, give it to --label-column, and if not, write all labels in one way"
            )
        known_values = NULL_VALUES.union(label_map)
        unknown = {row_number: value for row_number, value in values.items() if value not in known_values}
        # Large public tables have a few malformed rows, with a text fragment in the label column.
        if len(unknown) > len(values) / 100 or any(map(LABEL_VALUE.fullmatch, unknown.values())):
            row_number = min(unknown)
            hint = self._format_label_hint(column)
            if not self.header and list(unknown) == [min(values)]:
                hint = "if that row is the header, give --label-column its name"
            cell = self.rows[row_number][column]
            raise SourceError(f"row {row_number} has the unknown label {cell[:40]!r}; correct it, or {hint}")
        return {row_number: label_map.get(value, "blank") for row_number, value in values.items()}

    def _reject_unknown_labels(self) -> None:
        """Raise if a column may contain unknown labels, which --ham or --spam would silently override."""
        if self.ignores_labels:
            return
        columns = list(filter(self._may_be_labels, self.columns))
        if columns and len(self.columns) > 1:
            column = next(filter(self._has_label_name, columns), columns[0])
            raise SourceError(
                f"column {self._format_columns([column])} may contain labels. If so, use --label-column"
                f" {column + 1} and {self._format_label_hint(column)}; if not, use --label-column {NO_COLUMN}"
            )

    def _may_be_labels(self, column: int) -> bool:
        if column in self._find_columns(TEXT_NAMES):
            return False
        counts = Counter(self._iter_values(column))
        if len(counts) < 2 or not all(LABEL_VALUE.fullmatch(value) for value, _ in counts.most_common(2)):
            return False
        return self._has_label_name(column) or (len(counts) <= 3 and counts.total() >= 5 * len(counts))

    def _has_label_name(self, column: int) -> bool:
        name = self.header[column] if self.header else ""
        return name in LABEL_NAMES or name in BOOLEAN_NAMES or LABEL_NAME_HINT.search(name) is not None

    def _format_label_hint(self, column: int) -> str:
        values = [repr(value[:40]) for value, _ in Counter(self._iter_values(column)).most_common(10)]
        return f"give each of {', '.join(values)} to --spam-label or --ham-label"

    def _get_label_map(self, column: int) -> dict[str, Label]:
        return column_names.build_label_map(self.options, self.header[column] if self.header else "")

    def _iter_cells(self, column: int) -> Iterator[str]:
        return (row[column] for row in self.rows.values() if row[column])

    def _iter_values(self, column: int) -> Iterator[str]:
        return (value for value in map(normalize_cell, self._iter_cells(column)) if value not in NULL_VALUES)

    def _has_majority_in(self, column: int, expected_values: Container[str]) -> bool:
        """Return whether at least half of the first non-null values of `column` are in `expected_values`."""
        sample = list(islice(self._iter_values(column), SAMPLE_ROW_COUNT))
        return bool(sample) and 2 * sum(value in expected_values for value in sample) >= len(sample)

    def _find_columns(self, names: Set[str]) -> list[int]:
        return [column for column, name in enumerate(self.header) if name in names]

    def _resolve_column(self, name: str) -> int:
        columns = self._find_columns({normalize_cell(name)})
        columns = columns or [column for column in self.columns if str(column + 1) == name]
        if len(columns) != 1:
            raise SourceError(f"column {name!r} must match one of {self._format_columns(self.columns)}")
        return columns[0]

    def _require_one_column(self, columns: list[int], purpose: str) -> int:
        if len(columns) != 1:
            candidates = self._format_columns(columns or self.columns)
            raise SourceError(f"cannot tell the {purpose} column among {candidates}; use --{purpose}-column")
        return columns[0]

    def _format_columns(self, columns: Iterable[int]) -> str:
        names = self.header or [cell[:20] for cell in self.sample_rows[0]]
        return ", ".join(f"{column + 1} ({names[column]!r})" for column in islice(columns, 20))
