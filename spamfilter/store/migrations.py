"""Migration to the current format: one step per format version, for SQLite, PostgreSQL and exports alike.

Any change to the tables, the export or the token keys needs a new format. To add format N + 1:

1. Write `formatN.py` like `format2.py`: a frozen copy of today's tables and export records, `read_tables`,
   and `migrate_model` from N to N + 1. Add it to `LEGACY_FORMATS`.
2. Change `schema.py` and `records.py`, and increment `FORMAT_VERSION`.

A step converts records under their stored names, so it is independent of the model's classes and of later
formats. It need not update counts, which are rebuilt from the samples after the last step.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from spamfilter.model.storage import ModelSnapshot
from spamfilter.store import format1, format2
from spamfilter.store.consistency import complete_migration
from spamfilter.store.records import StoredModel, decode_model
from spamfilter.store.schema import FORMAT_VERSION, CorruptTableError, Tables, TableSchema


class LegacyFormat(NamedTuple):
    tables: Sequence[TableSchema]
    read_tables: Callable[[Tables], StoredModel]
    metadata_type: type[Any]  # has `totals`, `sample_counts` and `is_read_only`, like `ModelMetadata`
    sample_line_type: type[Any]
    migrate_model: Callable[[StoredModel], StoredModel]  # to the next version


LEGACY_FORMATS = frozendict(
    (
        version,
        LegacyFormat(
            module.TABLES, module.read_tables, module.Metadata, module.SampleLine, module.migrate_model
        ),
    )
    for version, module in enumerate((format1, format2), 1)
)
LEGACY_TABLE_NAMES = frozenset(table.name for legacy in LEGACY_FORMATS.values() for table in legacy.tables)


def get_legacy_format(version: int) -> LegacyFormat:
    if version not in LEGACY_FORMATS:
        raise CorruptTableError(f"its format version is {version}, which does not exist")
    return LEGACY_FORMATS[version]


def migrate_model(model: StoredModel, version: int) -> StoredModel:
    """Apply every step from `version` to the current format to `model`."""
    for step_version in range(version, FORMAT_VERSION):
        model = LEGACY_FORMATS[step_version].migrate_model(model)
    return model


def read_migrated_snapshot(tables: Tables, version: int, workers: int = 1) -> ModelSnapshot:
    """Read `tables`, which have the legacy format `version`, as a model of the current format."""
    model = get_legacy_format(version).read_tables(tables)
    return complete_migration(decode_model(migrate_model(model, version)), workers)
