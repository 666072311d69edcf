"""Temporary storage of raw mail, so that memory use does not grow with the size of a mailbox."""

import os
from tempfile import TemporaryFile
from threading import Lock

from spamfilter.mail.raw import Mail


class MailSpool:
    """Messages by key, in a file that only its owner can read and that the system deletes on exit."""

    def __init__(self) -> None:
        self._file = TemporaryFile(prefix="spamfilter-")  # noqa: SIM115
        self._lock = Lock()
        self._index: dict[str, tuple[Mail, int, int]] = {}  # the mail without `raw`, its offset and length

    def __contains__(self, key: str) -> bool:
        return key in self._index

    def __setitem__(self, key: str, mail: Mail) -> None:
        with self._lock:
            offset = self._file.seek(0, os.SEEK_END)
            self._file.write(mail.raw)
            self._index[key] = mail._replace(raw=b""), offset, len(mail.raw)

    def __getitem__(self, key: str) -> Mail:
        mail, offset, length = self._index[key]
        with self._lock:
            self._file.seek(offset)
            return mail._replace(raw=self._file.read(length))

    def close(self) -> None:
        self._file.close()
