"""A queue for messages whose label depends on a later part of a source that can be read only once."""

from collections.abc import Iterator
from typing import IO
lazy import pickle
lazy from tempfile import SpooledTemporaryFile

from spamfilter.errors import SourceError
from spamfilter.sources.records import SourceMessage

MAX_MEMORY_BYTES = 32 * 2**20  # the rest goes to an anonymous temporary file


class MessageSpool:
    def __init__(self) -> None:
        self.file: IO[bytes] | None = None
        self.message_count = 0

    def append(self, message: SourceMessage) -> None:
        try:
            self.file = self.file or SpooledTemporaryFile(MAX_MEMORY_BYTES)  # noqa: SIM115
            pickle.dump(message, self.file)
            self.file.flush()
        except OSError as error:
            raise SourceError(f"cannot write a temporary file ({error.strerror})") from error
        self.message_count += 1

    def __iter__(self) -> Iterator[SourceMessage]:
        if self.file:
            self.file.seek(0)
            for _ in range(self.message_count):
                yield pickle.load(self.file)

    def close(self) -> None:
        if self.file:
            self.file.close()
