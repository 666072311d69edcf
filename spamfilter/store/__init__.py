"""The implementations of `model.storage.Store`, the export format, and migration between format versions."""

import os
from contextlib import closing
from pathlib import Path

from spamfilter.database_url import is_database_url
from spamfilter.errors import ModelError
from spamfilter.model.storage import ModelSnapshot, Store, has_model
from spamfilter.paths import get_bundled_path, get_default_model_path
from spamfilter.store.sqlite import SqliteStore
lazy from spamfilter.store.memory import MemoryStore

DEMO_MODEL_NAME = "demo"
MEMORY_MODEL_NAME = ":memory:"


def open_store(name: str | os.PathLike[str] | None, workers: int = 1) -> Store:
    """Return the store for `name`: a path, a URL, "demo" or ":memory:". Nothing is read until first use."""
    name = name or get_default_model_path()
    if name == MEMORY_MODEL_NAME:
        return MemoryStore()
    if is_database_url(name):
        return _open_postgres_store(str(name), workers)
    demo_path = get_bundled_path("models/demo.sqlite")
    path = demo_path if name == DEMO_MODEL_NAME else Path(os.path.expanduser(name))  # noqa: PTH111
    return SqliteStore(path, workers, is_bundled=path.absolute() == demo_path)


def create_model(name: str | os.PathLike[str], snapshot: ModelSnapshot) -> None:
    """Store `snapshot` as the model `name`, which must not exist yet."""
    with closing(open_store(name)) as store, store.lock_for_writing():
        if has_model(store):
            raise ModelError(f"{store.name} exists already; name a new model")
        store.replace_model(snapshot)


def _open_postgres_store(url: str, workers: int) -> Store:
    try:
        from spamfilter.store.postgres import PostgresStore
    except ImportError as error:
        message = "a model in PostgreSQL needs psycopg: pip install '.[postgres]' in its clone"
        raise ModelError(message) from error
    return PostgresStore(url, workers)
