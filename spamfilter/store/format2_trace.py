"""The part of the migration from format 2 that removes the headers that are no longer evidence.

Stored text has a space for each punctuation mark, so one space may have been a dot, and two a bracket.
That is enough to restore most trace headers as far as `mail.trace` reads them.
"""

import re

from spamfilter.mail.trace import RECEIVED, TRACE_NAMES
from spamfilter.tokens.fields import HEADER_FIELDS, split_normalized_text
from spamfilter.tokens.header_selection import limit_words, select_headers

GAP = re.compile(rb"  +")
HOP = re.compile(rb"(.* |)by +(.*?)(?=  | with | id | for | via |$)(.*)")
IPV4_ADDRESS = re.compile(rb"(?<= )(\d{1,3}) (\d{1,3}) (\d{1,3}) (\d{1,3})(?=  | \d+  | ?$)")
IPV6_PREFIX = re.compile(rb"(?:ipv6 |(?<=  ))([23][\da-f]{3}) ([\da-f]{1,4}) ")


def cut_headers(text: bytes) -> bytes:
    """Apply the current selection of headers to `text`, a normalized text of format 2."""
    parts = split_normalized_text(text)
    lines = [line.partition(b"\t")[::2] for line in parts.field_lines.split(b"\n") if line]
    # The line's index follows its restored value, to identify the lines that are selected.
    fields = [(name, b"%s\n%d" % (_restore_value(*lines[i]), i)) for i, (name, _) in enumerate(lines)]
    selected = [lines[int(value.rpartition(b"\n")[2])] for _, value in select_headers(fields, HEADER_FIELDS)]
    header_lines = [(name, limit_words(name, value)) for name, value in selected]
    other_lines = [line for line in lines if line[0] not in HEADER_FIELDS]
    field_lines = [*other_lines[:1], *header_lines, *other_lines[1:]]  # the subject comes first
    return parts._replace(field_lines=b"\n".join(map(b"\t".join, field_lines))).join_lines()


def _restore_value(name: bytes, text: bytes) -> bytes:
    if name not in TRACE_NAMES:
        return b""
    if name == RECEIVED:
        return _restore_received(text)
    first_name, second_name, *_ = [*_restore_names(text), b""]
    return b"%s (%s:" % (first_name, second_name) if name == b"received-spf" else first_name


def _restore_received(text: bytes) -> bytes:
    client, server, details = hop.groups() if (hop := HOP.match(text)) else (text, b"", b"")
    names = _restore_names(client.removeprefix(b"from ").partition(b" helo ")[0])
    helo_name, reverse_name, *_ = [*names, b""]
    addresses = [b".".join(octets) for octets in IPV4_ADDRESS.findall(client)]
    addresses += [b"%s:%s:" % prefix for prefix in IPV6_PREFIX.findall(client)]
    if network := IPV6_PREFIX.match(details, 2):
        details = b" (%s:%s:)" % network.groups()
    restored_client = b"from %s (%s [%s])" % (helo_name, reverse_name, b" ".join(addresses))
    return b"%s by %s%s" % (
        restored_client,
        server.replace(b" ", b"."),
        details.replace(b" exim ", b"(exim "),
    )


def _restore_names(text: bytes) -> list[bytes]:
    return [words.replace(b" ", b".") for words in GAP.split(text.strip())]
