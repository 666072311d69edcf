"""A whole model as JSON Lines: a header, then its samples, its flags and its tokens."""

import io
import zlib
from codecs import BOM_UTF8
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import batched, chain
from json.encoder import encode_basestring
from typing import IO, Any, Literal
lazy from compression import gzip, zstd

import msgspec
import numpy as np

from spamfilter.errors import ModelError
from spamfilter.inspection.document_frequency import count_document_frequencies
from spamfilter.mail.raw import LABELS
from spamfilter.model.count_table import CountTable
from spamfilter.model.metadata import ModelMetadata, add_pairs
from spamfilter.model.samples import PUBLIC_SCOPE, SITE_SCOPE
from spamfilter.model.storage import DocumentFrequency, ModelSnapshot
from spamfilter.store.consistency import complete_migration, has_shared_counts, rebuild_counts
from spamfilter.store.migrations import LEGACY_FORMATS, migrate_model
from spamfilter.store.records import (
    Record,
    SampleLine,
    ScopeLine,
    StoredModel,
    UInt63,
    decode_model,
    encode_sample,
)
from spamfilter.store.schema import FORMAT_VERSION
from spamfilter.tokens.tokenizer import compute_keys
from spamfilter.user_names import normalize_user_name

TOKENS_PER_CHUNK = 20_000
READ_CHUNK_BYTES = 2**20
MAX_HEADER_BYTES = 10_000_000  # it has the allowlists
FLAGS_PER_LINE = 1000
GZIP_FIRST_BYTE, ZSTD_FIRST_BYTE = b"\x1f", b"\x28"  # a pipe may let us peek at only one byte

FlagKind = Literal["departed", "contacts"]


class Header(msgspec.Struct):
    """The keys of the first line other than the model's metadata."""

    format: Literal["spamfilter"]
    version: int
    flag_counts: dict[FlagKind, int] = msgspec.field(default_factory=dict, name="marks")


class TokenLine(msgspec.Struct, gc=False):
    token: str
    counts: tuple[UInt63, UInt63]
    messages: tuple[UInt63, UInt63]


class InvalidExportError(ValueError):
    """Well-formed lines that do not make a valid model."""


def generate_lines(snapshot: ModelSnapshot, workers: int = 1) -> Iterator[str]:
    """Yield the export of `snapshot`, in chunks of one or more whole lines."""
    flag_maps = {"departed": snapshot.tombstones, "contacts": snapshot.contacts}
    header = {"format": "spamfilter", "version": FORMAT_VERSION, **snapshot.metadata.to_dict()}
    header |= _summarize_scopes(snapshot.metadata)
    yield _format_line(header | {"marks": {kind: len(flag_map) for kind, flag_map in flag_maps.items()}})
    for sample in snapshot.samples:
        record = encode_sample(sample)
        record["label"], record["transcript"] = LABELS[sample.label], sample.normalized_text.decode()
        yield _format_line(SampleLine(**record))
    for scope, (scope_metadata, totals, _) in sorted(snapshot.scope_counts.items()):
        if scope != PUBLIC_SCOPE:
            yield _format_line(ScopeLine(scope, scope_metadata, totals))
    for kind, flag_map in flag_maps.items():
        for batch in batched(sorted(flag_map.items()), FLAGS_PER_LINE, strict=False):
            yield _format_line({kind: {f"{key:016x}": int(flags) for key, flags in batch}})

    frequencies = count_document_frequencies(snapshot, snapshot.count_table.keys, workers)
    statistics = np.hstack([snapshot.count_table.counts, frequencies.message_counts])
    for start in range(0, len(statistics), TOKENS_PER_CHUNK):
        chunk = slice(start, start + TOKENS_PER_CHUNK)
        tokens = map(encode_basestring, frequencies.tokens[chunk])
        tails = map(_format_statistics, *statistics[chunk].T.tolist(), strict=True)
        yield "".join([f'{{"token": {token}, {tail}}}\n' for token, tail in zip(tokens, tails, strict=True)])


def _summarize_scopes(metadata: ModelMetadata) -> Record:
    """Return the header's sums over all scopes, which are for other programs."""
    message_counts = add_pairs(*(scope.message_counts for scope in metadata.scopes))
    return {
        "public": metadata.public_scope.sample_counts,
        "copies": np.subtract(metadata.sample_counts, message_counts).tolist(),
        "corrections": add_pairs(*(scope.correction_counts for scope in metadata.scopes)),
        "weighed": add_pairs(*(scope.counts_at_refit for scope in metadata.scopes)),
        "doubts": metadata.suspect_label_count,
        "ledger_size": metadata.training_set_bytes,
    }


def _format_line(record: object) -> str:
    return msgspec.json.format(msgspec.json.encode(record), indent=0).decode() + "\n"


@lru_cache(TOKENS_PER_CHUNK)  # most tokens share their statistics with many others
def _format_statistics(ham_count: int, spam_count: int, ham_messages: int, spam_messages: int) -> str:
    return f'"counts": [{ham_count}, {spam_count}], "messages": [{ham_messages}, {spam_messages}]'


def parse_export(file: IO[bytes], name: str, workers: int = 1) -> ModelSnapshot:
    """Read and validate the export in `file`, and migrate it to the current format. `name` is for errors."""
    try:
        return _parse_snapshot(_open_decompressor(file), workers)
    except (ValueError, OverflowError, RecursionError, msgspec.DecodeError) as error:
        cause = str(error)
    except (EOFError, gzip.BadGzipFile, zlib.error, zstd.ZstdError) as error:
        cause = f"the compressed data is truncated or corrupt ({error})"
    raise ModelError(f"{name} is not a valid spamfilter export: {cause}; nothing was imported")


def _open_decompressor(file: Any) -> Any:
    buffered = file if hasattr(file, "peek") else io.BufferedReader(file)
    first_byte = buffered.peek(1)[:1]
    if first_byte == GZIP_FIRST_BYTE:
        return gzip.open(buffered)
    return zstd.open(buffered) if first_byte == ZSTD_FIRST_BYTE else buffered


def _parse_snapshot(file: IO[bytes], workers: int) -> ModelSnapshot:
    record = msgspec.json.decode(file.readline(MAX_HEADER_BYTES).removeprefix(BOM_UTF8), type=dict[str, Any])
    header = msgspec.convert(record, Header)
    if header.version > FORMAT_VERSION:
        raise InvalidExportError(f"it has format {header.version}, from a newer spamfilter")
    if header.version != FORMAT_VERSION and header.version not in LEGACY_FORMATS:
        raise InvalidExportError(f"version must be at least 1, got {header.version}")
    other_keys = set(Header.__struct_encode_fields__)
    if header.version == FORMAT_VERSION:
        other_keys |= _summarize_scopes(ModelMetadata()).keys()
    metadata = {key: value for key, value in record.items() if key not in other_keys}

    model = migrate_model(_parse_model(file, header, metadata), header.version)
    snapshot = decode_model(model)
    if header.version != FORMAT_VERSION:  # it may have other tokens, so its counts cannot be compared
        return complete_migration(snapshot, workers)
    _validate_scopes(model.samples, snapshot)
    rebuilt = rebuild_counts(snapshot, workers)
    if not has_shared_counts(snapshot, rebuilt):
        raise InvalidExportError("its samples, token counts and totals do not agree")
    for user, (statistics, totals, _) in snapshot.scope_counts.items():
        actual = rebuilt.get_scope_counts(user)
        is_vocabulary_valid = 0 <= totals.vocabulary_size <= len(actual.count_table.keys)
        if (statistics, totals) != (actual.metadata, actual.totals) or not is_vocabulary_valid:
            raise InvalidExportError(f"the samples and scope line of user {user!r} do not agree")
    for key, expected in _summarize_scopes(rebuilt.metadata).items():
        _require_value(key, record.get(key, expected), expected)
    return rebuilt


def _validate_scopes(sample_records: Sequence[Record], snapshot: ModelSnapshot) -> None:
    """Check that each sample has one valid scope, and that exactly the users have scope lines."""
    settings = snapshot.metadata.settings
    _require_value("site_user", settings.site_user, normalize_user_name(settings.site_user or None))
    for record in sample_records:
        name, user = f"sample {record['id'][:40]!r}", record["user"]
        _require_value(f"{name}: user", user, normalize_user_name(user or None))
        if record["public"] and (user or record["correction"]):
            raise InvalidExportError(f"{name}: a public sample has no user and is no correction")
        if record["own_weight"] and not settings.get_fitted_scope(user):
            raise InvalidExportError(
                f"{name}: own_weight must be 0 outside a user's scope, got {record['own_weight']}"
            )
    users = settings.group_samples(snapshot.samples).keys() - {PUBLIC_SCOPE, SITE_SCOPE}
    scopes = snapshot.scope_counts.keys()
    _require_count("scope lines", len(users & scopes), len(users | scopes))


def _parse_model(file: IO[bytes], header: Header, metadata_record: Record) -> StoredModel:
    """Parse the lines after the header, in the format of `header.version`, and check that none is missing."""
    legacy_format = LEGACY_FORMATS.get(header.version)
    metadata = msgspec.convert(
        metadata_record, legacy_format.metadata_type if legacy_format else ModelMetadata
    )
    sample_line_type = legacy_format.sample_line_type if legacy_format else SampleLine

    samples, scopes, frequencies = [], [], []
    flag_maps: dict[FlagKind, dict[int, int]] = {"departed": {}, "contacts": {}}
    key_chunks, count_chunks = [compute_keys([])], [np.empty(0, np.int64)]
    for token_lines, records in _read_chunks(file):
        key_chunks.append(compute_keys([line.token for line in token_lines]))
        count_chunks.append(np.fromiter(chain.from_iterable(line.counts for line in token_lines), np.int64))
        if metadata.is_read_only:
            frequencies += [_parse_frequency(line, metadata.sample_counts) for line in token_lines]
        for record in records:
            if "id" in record:
                samples.append(_parse_sample(record, sample_line_type))
                continue
            if "scope" in record:
                scopes.append(msgspec.convert(record, ScopeLine))
                continue
            for kind, flag_map in msgspec.convert(record, dict[FlagKind, dict[str, UInt63]]).items():
                hashes = msgspec.convert([int(key, 16) for key in flag_map], list[UInt63])
                flag_maps[kind].update(zip(hashes, flag_map.values(), strict=True))

    token_keys, indexes = np.unique(np.concatenate(key_chunks), return_index=True)
    count_table = CountTable(token_keys, np.concatenate(count_chunks).reshape(-1, 2)[indexes])
    sample_count = 0 if metadata.is_read_only else sum(metadata.sample_counts)
    _require_count("samples", len(samples), sample_count)
    _require_count(
        "distinct sample ids",
        len({(sample["id"], sample["public"], sample.get("user")) for sample in samples}),
        sample_count,
    )
    _require_count("tokens", len(token_keys), metadata.totals.vocabulary_size)
    for kind, hash_flags in flag_maps.items():
        _require_count(f'"{kind}" hashes', len(hash_flags), header.flag_counts.get(kind, 0))
    if count_table.counts.sum(axis=0).tolist() != metadata.totals.token_counts:
        raise InvalidExportError("its token counts and totals do not agree")
    tombstones, contacts = flag_maps["departed"], flag_maps["contacts"]
    return StoredModel(metadata_record, samples, count_table, tombstones, contacts, frequencies, scopes)


def _read_chunks(file: IO[bytes]) -> Iterator[tuple[list[TokenLine], list[Record]]]:
    """Yield the token lines and the other records of each chunk of `file`."""
    token_decoder, record_decoder = msgspec.json.Decoder(TokenLine), msgspec.json.Decoder(dict)
    while chunk := file.read(READ_CHUNK_BYTES) + file.readline():
        try:
            token_lines, other_records = token_decoder.decode_lines(chunk), []
        except msgspec.ValidationError:
            records = record_decoder.decode_lines(chunk)
            token_lines = [msgspec.convert(record, TokenLine) for record in records if "token" in record]
            other_records = [record for record in records if "token" not in record]
        yield token_lines, other_records


def _parse_sample(record: Record, sample_line_type: type[Any]) -> Record:
    line = msgspec.convert(record, sample_line_type)
    binary_values = {"label": LABELS.index(line.label), "transcript": line.transcript.encode()}
    return msgspec.structs.asdict(line) | binary_values


def _parse_frequency(line: TokenLine, sample_counts: list[int]) -> DocumentFrequency:
    if any(frequency > total for frequency, total in zip(line.messages, sample_counts, strict=True)):
        raise InvalidExportError(f"token {line.token!r} is in more messages than the total, {sample_counts}")
    return line.token, *line.messages


def _require_value(key: str, actual: object, expected: object) -> None:
    if actual != expected:
        raise InvalidExportError(f"{key} must be {expected!r}, got {actual!r:.80}")


def _require_count(description: str, actual: int, expected: int) -> None:
    if actual != expected:
        raise InvalidExportError(
            f"lines are missing or repeated: {actual} {description}, expected {expected}"
        )
