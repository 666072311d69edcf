"""Parses a CSV, TSV, JSON, Parquet or Excel file into strings. "NA", "007" and "1" are not converted."""

import csv
import io
import json
import warnings
from collections.abc import Iterable, Set
from itertools import islice
from typing import Any, NamedTuple
lazy import zipfile

lazy import openpyxl

from spamfilter.errors import SourceError
from spamfilter.mail.encoding import decode_text
from spamfilter.sources import archives, file_types, rejection
from spamfilter.sources.column_names import JSON_START, TEXT_NAMES, normalize_cell

MAX_TABLE_BYTES = 512 * 2**20
MAX_CELL_COUNT = 50_000_000
TABLE_TOO_LARGE = f"the table exceeds {MAX_TABLE_BYTES // 2**20} MB or {MAX_CELL_COUNT:,} cells; split it"
DELIMITERS = ",\t;|"
JSON_WHITESPACE = " \t\r\n"
SAMPLE_ROW_COUNT = 30  # enough to reach past title rows
MAX_SAMPLE_CHARACTERS = 2**22

type Row = list[str]
type Record = dict[str, Any]


class Grid(NamedTuple):
    rows: dict[int, Row]  # nonempty and of equal length, by the row number that an editor displays
    header: Row | None = None  # if the format stores column names separately from the rows
    delimiter: str = " "


def read_grid(stream: archives.Stream, filename: str, keywords: Set[str]) -> Grid:
    """Parse `stream`, choosing the delimiter or sheet by the cells that are in `keywords`."""
    if reason := rejection.diagnose_table(filename, stream.head):
        raise SourceError(reason)
    data = stream.read_all(MAX_TABLE_BYTES)
    if data is None:
        raise SourceError(TABLE_TOO_LARGE)
    if data.startswith(archives.ZIP_SIGNATURES):
        return _parse_workbook(data, keywords)
    if data.startswith(file_types.PARQUET_SIGNATURE):
        return _parse_parquet(data)
    text = decode_text(data)
    if filename.endswith((".json", ".jsonl", ".ndjson")) or JSON_START.match(text):
        return _parse_json(text)
    csv.field_size_limit(MAX_TABLE_BYTES)
    delimiter = max(DELIMITERS, key=lambda candidate: _score_rows(_sample_rows(text, candidate), keywords))
    return _build_grid(_parse_delimited(text, delimiter))._replace(delimiter=delimiter)


def _build_grid(rows: Iterable[Iterable[Any]], header: Row | None = None) -> Grid:
    nonempty_rows: dict[int, Row] = {}
    column_count, character_count = len(header or ()), 0
    for row_number, values in enumerate(rows, 1):
        row = [_format_cell(value) for value in values]
        if any(map(str.strip, row)):
            nonempty_rows[row_number] = row
            column_count = max(column_count, len(row))
        character_count += sum(map(len, row))
        if character_count > MAX_TABLE_BYTES or row_number * max(column_count, 1) > MAX_CELL_COUNT:
            raise SourceError(TABLE_TOO_LARGE)
    for row in nonempty_rows.values():
        row += [""] * (column_count - len(row))
    return Grid(nonempty_rows, header)


def _format_cell(value: Any) -> str:
    if value is None:
        return ""
    return decode_text(value) if isinstance(value, bytes) else str(value)


def _score_rows(rows: list[Row], keywords: Set[str]) -> tuple[int, int]:
    """Return the number of cells in `keywords`, and the number of rows with several cells."""
    keyword_count = sum(normalize_cell(cell) in keywords for row in rows for cell in row)
    return keyword_count, sum(len(row) > 1 for row in rows)


def _sample_rows(text: str, delimiter: str) -> list[Row]:
    rows = csv.reader(io.StringIO(text[:MAX_SAMPLE_CHARACTERS], newline=""), delimiter=delimiter)
    return list(islice(filter(any, rows), SAMPLE_ROW_COUNT))


def _parse_delimited(text: str, delimiter: str) -> list[Row]:
    """Parse in strict mode, since an unmatched quotation mark would otherwise merge the following rows."""
    rows: list[Row] = []
    try:
        rows.extend(csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, strict=True))
    except csv.Error as error:
        if delimiter != "\t":
            raise SourceError(f"row {len(rows) + 1} has a misplaced quotation mark ({error})") from error
        # Spreadsheets write TSV with quoting, but in plain TSV a quotation mark is literal.
        return [line.rstrip("\r\n").split("\t") for line in io.StringIO(text, newline="")]
    return rows


def _parse_json(text: str) -> Grid:
    if not text.strip():
        return Grid({}, [])
    start = len(text) - len(text.lstrip(JSON_WHITESPACE))
    try:
        document, end = json.JSONDecoder(strict=False).raw_decode(text, start)
    except json.JSONDecodeError as error:
        raise SourceError(f"line {error.lineno} is not valid JSON ({error.msg})") from error
    except (ValueError, RecursionError) as error:
        raise SourceError(f"it is not valid JSON ({error})") from error
    match document:
        case _ if text[end:].strip(JSON_WHITESPACE):  # more values follow
            return _tabulate_records(_parse_json_lines(text))
        case {"columns": list(names), "data": list(rows)} if _are_instances(rows, list):
            return _tabulate_records([dict(zip(map(str, names), row, strict=False)) for row in rows])
        case dict():
            return _tabulate_records(_extract_records(document))
        case list() if _are_instances(document, dict):
            return _tabulate_records(document)
        case list() if _are_instances(document, list):
            return _build_grid(document)
        case list() if _are_instances(document, str):
            return _build_grid([[text] for text in document], ["text"])
    raise SourceError("it is JSON, but not a list of records")


def _parse_json_lines(text: str) -> list[Record]:
    records = []
    for line_number, line in enumerate(io.StringIO(text, newline=None), 1):
        try:
            records.append({**json.loads(line.strip() or "{}", strict=False)})
        except (ValueError, TypeError, RecursionError) as error:
            raise SourceError(f"line {line_number} is not a JSON object") from error
    return records


def _extract_records(document: dict[str, Any]) -> list[Record]:
    """Interpret `document` as lists of records, columns, records keyed by id, or else a single record."""
    values = list(document.values())
    nonempty_lists = [value for value in values if value and isinstance(value, list)]
    if records := [record for items in nonempty_lists if _are_instances(items, dict) for record in items]:
        return records
    if _are_instances(values, list) and len(set(map(len, values))) == 1:
        return [dict(zip(document, row, strict=True)) for row in zip(*values, strict=True)]
    if not values or not _are_instances(values, dict):
        return [document]
    if all(key.isdigit() for key in values[0]):  # pandas keys each column by row index
        return [{name: column.get(row) for name, column in document.items()} for row in values[0]]
    return values


def _are_instances(values: list[Any], expected_type: type) -> bool:
    return all(isinstance(value, expected_type) for value in values)


def _tabulate_records(records: list[Record]) -> Grid:
    records = list(map(_flatten_record, records))
    header = list(dict.fromkeys(name for record in records for name in record))
    return _build_grid((map(record.get, header) for record in records), header)


def _flatten_record(record: Record) -> Record:
    """Move the text up from a nested object, such as {"email": {"body": ...}}, with the keys beside it."""
    for name, value in record.items():
        if isinstance(value, dict) and _has_text_key(value) and not _has_text_key(record):
            return value | {other: record[other] for other in record if other != name}
    return record


def _has_text_key(record: Record) -> bool:
    return any(isinstance(value, str) and normalize_cell(key) in TEXT_NAMES for key, value in record.items())


def _parse_parquet(data: bytes) -> Grid:
    try:
        from pyarrow import BufferReader, parquet
    except ImportError as error:  # it has no wheel for Windows on ARM
        raise SourceError("reading Parquet requires pyarrow; install it, or save the table as CSV") from error

    with archives.translate_decoder_errors():
        file = parquet.ParquetFile(BufferReader(data))
        row_groups = map(file.metadata.row_group, range(file.num_row_groups))
        if sum(group.total_byte_size for group in row_groups) > MAX_TABLE_BYTES:
            raise SourceError(TABLE_TOO_LARGE)
        batches = file.iter_batches(batch_size=64, use_threads=False)
        header = file.schema_arrow.names
        grid = _build_grid((record.values() for batch in batches for record in batch.to_pylist()), header)
        # Hugging Face stores labels as integers, and the class names in the schema metadata.
        metadata = json.loads((file.schema_arrow.metadata or {}).get(b"huggingface", "{}"))
        for name, feature in metadata.get("info", {}).get("features", {}).items():
            if name in header and "names" in feature:
                column = header.index(name)
                class_names = {"-1": ""} | {str(index): label for index, label in enumerate(feature["names"])}
                for row in grid.rows.values():
                    row[column] = class_names.get(row[column], row[column])
    return grid


def _parse_workbook(data: bytes, keywords: Set[str]) -> Grid:
    """Return the only sheet with `keywords`, or the first sheet if none has any."""
    file = io.BytesIO(data)
    sheets: dict[str, Grid] = {}
    with archives.translate_decoder_errors(), warnings.catch_warnings(action="ignore"):
        if sum(member.file_size for member in zipfile.ZipFile(file).infolist()) > MAX_TABLE_BYTES:
            raise SourceError(TABLE_TOO_LARGE)
        for sheet in openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets:
            sheet.reset_dimensions()  # some writers store incorrect dimensions
            sheets[sheet.title] = _build_grid(sheet.values)
    samples = {title: list(islice(grid.rows.values(), SAMPLE_ROW_COUNT)) for title, grid in sheets.items()}
    titles = [title for title, rows in samples.items() if _score_rows(rows, keywords - {"0", "1"})[0]]
    if len(titles) > 1:
        raise SourceError(f"sheets {', '.join(map(repr, titles))} may all contain mail; save each separately")
    return sheets[titles[0]] if titles else next(iter(sheets.values()), Grid({}))
