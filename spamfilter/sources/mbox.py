"""Splits an mbox of any dialect incrementally.

Not every writer quotes "From " in a body, so such a line starts a message only if it matches ENVELOPE.
A Content-Length header is used only if it ends exactly where another message starts.
"""

import re
from collections.abc import Callable, Iterator

from spamfilter.mail.raw import MAX_MESSAGE_BYTES

BLOCK_BYTES = 2**18
MAX_MATCH_BYTES = 1024  # of any pattern below

ENVELOPE = re.compile(
    rb"""\nFrom[ ](?:
        (?=.{1,200}[ ](?:Mon|Tue|Wed|Thu|Fri|Sat|Sun),?[ ]) (?=.{1,250}\d:\d\d) .{1,300}\n  # with a date
      | \S{0,200}[ ]{0,9}\r?\n [\w-]{1,80}:                                  # one word, then any header
      | .{1,300}\n (?i:Return-Path|Received|Delivered-To|From):              # anything, then a first header
    )""",
    re.VERBOSE,
)
FROM_QUOTING = re.compile(rb"\n>(?=>*From )")
CONTENT_LENGTH = re.compile(rb"\nContent-Length: {0,9}(\d{1,10})\s", re.I)
END_OF_HEADERS = re.compile(rb"\n\r?\n")


def is_mbox(head: bytes) -> bool:
    return head.startswith(b"From ") and ENVELOPE.match(b"\n" + head[:MAX_MATCH_BYTES]) is not None


def unwrap_entry(entry: bytes) -> bytes:
    """Remove the envelope line, the "From " quoting and the trailing blank line from `entry`."""
    trailer_bytes = 1 if entry.endswith(b"\n\n") else 2 if entry.endswith(b"\n\r\n") else 0
    raw = entry[entry.find(b"\n") + 1 : len(entry) - trailer_bytes]
    return FROM_QUOTING.sub(b"\n", raw)


def split_messages(read_block: Callable[[int], bytes]) -> Iterator[bytes | None]:
    """Yield each message of a stream that starts at an envelope, or None for one over MAX_MESSAGE_BYTES."""
    buffer = bytearray()

    def fill_buffer(min_bytes: int) -> bool:
        while len(buffer) < min_bytes and (block := read_block(BLOCK_BYTES)):
            buffer.extend(block)
        return len(buffer) >= min_bytes

    while buffer or fill_buffer(1):
        search_offset = dropped_bytes = 0
        while not (envelope := ENVELOPE.search(buffer, search_offset)):
            search_offset = max(0, len(buffer) - MAX_MATCH_BYTES)
            if dropped_bytes + search_offset > MAX_MESSAGE_BYTES:
                del buffer[:search_offset]
                dropped_bytes, search_offset = dropped_bytes + search_offset, 0
            if not fill_buffer(len(buffer) + 1):
                break
        end = envelope.start() + 1 if envelope else len(buffer)
        header_end = buffer.find(b"\n\n", 0, end) + 1 or end
        if not dropped_bytes and (length := CONTENT_LENGTH.search(buffer, 0, header_end)):
            end = max(end, _find_declared_end(buffer, length, fill_buffer))
        yield unwrap_entry(bytes(buffer[:end])) if dropped_bytes + end <= MAX_MESSAGE_BYTES else None
        del buffer[:end]


def _find_declared_end(buffer: bytearray, length: re.Match[bytes], fill_buffer: Callable[[int], bool]) -> int:
    """Return the end offset of the first entry according to its Content-Length, or 0 if that is invalid."""
    blank_line = END_OF_HEADERS.search(buffer)
    if not blank_line or blank_line.start() < length.start() or int(length[1]) > MAX_MESSAGE_BYTES:
        return 0
    body_end = blank_line.end() + int(length[1])
    fill_buffer(body_end + MAX_MATCH_BYTES)
    for separator in (b"", b"\n", b"\r\n"):
        end = body_end + len(separator)
        if buffer.startswith(separator, body_end) and (end == len(buffer) or ENVELOPE.match(buffer, end - 1)):
            return end
    return 0
