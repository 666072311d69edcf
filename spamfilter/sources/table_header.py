"""Finds the header row of a table, if it has one, by its names and by the cells below it."""

from collections.abc import Sequence
from itertools import islice

from spamfilter.sources import column_names
from spamfilter.sources.column_names import BOOLEAN_NAMES, BOOLEANS, NULL_VALUES, normalize_cell
from spamfilter.sources.records import TableOptions
from spamfilter.sources.table_formats import SAMPLE_ROW_COUNT, Grid, Row

MAX_WIDE_TITLE_ROWS = 3  # more rows as wide as a header with one known name are data
MIN_PROSE_WORDS = 3


def split_header(grid: Grid, options: TableOptions) -> tuple[Row, dict[int, Row]]:
    """Return the normalized column names, if any, and the data rows by row number."""
    if grid.header is not None:
        return list(map(normalize_cell, grid.header)), grid.rows
    rows = grid.rows.items()
    sample = {row_number: [*map(normalize_cell, row)] for row_number, row in islice(rows, SAMPLE_ROW_COUNT)}
    start = _find_header_row(sample, options)
    if start is None:
        start = next((row_number for row_number, row in sample.items() if not _is_title_row(row)), 0)
        return [], {row_number: row for row_number, row in rows if row_number >= start}
    # Concatenated tables repeat the header.
    body = {row_number: row for row_number, row in rows if row_number > start and row != grid.rows[start]}
    return sample[start], body


def _is_title_row(row: Row) -> bool:
    return _count_cells(row) <= 1 and column_names.LABEL_WORDS.keys().isdisjoint(row)


def _find_header_row(sample: dict[int, Row], options: TableOptions) -> int | None:
    """Return the number of the row with the most known column names, above the first data row."""
    names, label_map = column_names.get_column_names(options), column_names.build_label_map(options)
    best_row_number, best_score = None, (1, 0)
    rows = list(sample.values())
    for index, (row_number, row) in enumerate(sample.items()):
        rows_below = [other for other in rows[index + 1 :] if other != row]
        columns = list(zip(row, *rows_below, strict=True))
        labels = label_map.keys() & row
        # A cell that recurs in its column is a value, such as the channel "SMS". A label may be both.
        row_names = names & (labels | {cell for cell, *cells in columns if cell not in cells})
        if row_names and any(map(is_boolean_column, columns)):
            return row_number
        # A header may contain a label, as in "text,spam", but "ham,Message" is a data row.
        min_name_count = 2 if labels <= names else 3
        if labels and (len(row_names) < min_name_count or _is_text_unnamed(columns, names)):
            break
        wide_row_count = sum(_count_cells(other) >= _count_cells(row) for other in rows[:index])
        if len(row_names) == 1 and wide_row_count > MAX_WIDE_TITLE_ROWS:
            continue
        if (score := (len(row_names), _count_cells(row))) > best_score:
            best_row_number, best_score = row_number, score
    return best_row_number


def _count_cells(row: Row) -> int:
    return sum(map(bool, row))


def _is_text_unnamed(columns: list[tuple[str, ...]], names: set[str]) -> bool:
    """Return whether there are `columns` of prose, and none starts with one of `names`."""
    first_cells = [cell for cell, *cells in columns if is_prose(cells)]
    return bool(first_cells) and names.isdisjoint(first_cells)


def is_prose(cells: Sequence[str]) -> bool:
    """Return whether most `cells` have several words, unlike ids, addresses, categories and labels."""
    word_counts = [len(cell.split(maxsplit=MIN_PROSE_WORDS)) for cell in cells if cell]
    return 2 * sum(count >= MIN_PROSE_WORDS for count in word_counts) > len(word_counts)


def is_boolean_column(cells: Sequence[str]) -> bool:
    """Return whether `cells` is a word such as "ham" above booleans, so that the word is probably a name."""
    values = [cell for cell in cells[1:] if cell not in NULL_VALUES]
    return cells[0] in BOOLEAN_NAMES and 2 * sum(value in BOOLEANS for value in values) > len(values)
