"""Keeps the unread mail of a corpus's inbox from being inferred to be ham.

It includes the spam that the previous filter missed. That spam resembles ham, so label confidence does not
discount it; `benchmarks.unread` measures the harm.

Some exporters write a Maildir without flags, or with everything in `new`, so that all mail appears unread.
Unread mail is therefore buffered, and skipped only if the source also has mail with a later status.
"""

from collections import Counter
from collections.abc import Iterator

from spamfilter.sources.records import ReadStatistics, ReadStatus, SourceMessage
from spamfilter.sources.spool import MessageSpool

UNREAD = "unread, so not confirmed as ham; to train it, name it with --ham"


class UnreadBuffer:
    def __init__(self, statistics: ReadStatistics) -> None:
        self.statistics = statistics
        self.has_read_mail = False
        self.message_counts: Counter[tuple[str, ReadStatus | None]] = Counter()  # by location and status
        self.spool = MessageSpool()

    def add_message(self, message: SourceMessage) -> None:
        self.message_counts[message.location, message.status] += 1
        if not self.has_read_mail:
            self.spool.append(message)

    def drain_messages(self) -> Iterator[SourceMessage]:
        """Yield the messages with the latest status in the source, and count the others as skipped."""
        statuses = {status for _, status in self.message_counts}
        latest_status = "read" if self.has_read_mail else "unread" if "unread" in statuses else "new"
        for (location, status), count in self.message_counts.items():
            if status != latest_status:
                self.statistics.skipped[location, UNREAD] += count
        if not self.has_read_mail:
            yield from (message for message in self.spool if message.status == latest_status)

    def close(self) -> None:
        self.spool.close()
