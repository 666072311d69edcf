"""The trust boundary of a message's trace: which headers the recipient's own servers wrote.

Each server prepends its headers, so they can be trusted from the top down to the border: the Received header
of the first server that took the message from another site. The sender can write all that is below it.
"""

import re
from typing import NamedTuple

from spamfilter.mail.headers import HeaderFields

RECEIVED, AUTHENTICATION_RESULTS = b"received", b"authentication-results"
TRACE_NAMES = frozenset({RECEIVED, AUTHENTICATION_RESULTS, b"received-spf", b"x-originating-ip"})
ORIGINATOR_NAMES = frozenset({b"from", b"subject", b"dkim-signature"})  # these end a trace that has started
MAX_SCANNED_BYTES = 1000  # of one header
MAX_TRACE_HEADERS = 30
REGISTRY_LABELS = frozenset(b"co com or org ne net ac edu gov".split())  # as in example.co.uk

# All patterns match lower-case text. The last "by" counts, since the client chooses its HELO name.
HOP = re.compile(rb"(.*\s|)by\s++([\w.-]*+)(.*)", re.S)
IP_ADDRESS = re.compile(rb"[\[(\s@](?:ipv6:)?+(?:::ffff:)?+(\d++(?:\.\d++){3}|[23][\da-f]{3}:[\da-f:]++)")
PRIVATE_NETWORK = re.compile(
    rb"(?:0|10|127|192\.168|169\.254|172\.(?:1[6-9]|2\d|3[01])|100\.(?:6[4-9]|[7-9]\d|1[01]\d|12[0-7]))\."
)
MAILBOX_PROTOCOL = re.compile(rb"\swith\s++(?:pop3|imap|lmtp)")  # no stranger delivers with these
SERVER_NETWORK = re.compile(rb"\s++\(([23][\da-f]{3}:[\da-f]{2})")  # Exchange writes "by NAME (IPV6)"
# Most servers write "from HELO (REVERSE_DNS [IP])". Exim writes "from REVERSE_DNS ([IP] helo=HELO)".
REVERSE_DNS_NAME = re.compile(rb"from\s++\S++\s++\(([\w.-]++)\s++\[[^\]]*+\]\)")
FIRST_NAME = re.compile(rb"from\s++([\w.-]++)")
# Authentication-Results starts with the server's name, and Received-SPF with "RESULT (NAME:".
AUTHOR_NAME = re.compile(rb"(?:\w++\s++\((?=[\w.-]++:))?+([\w.-]++)")


class Hop(NamedTuple):
    """A parsed Received header."""

    domain: bytes  # of the server that wrote it
    is_internal: bool  # the client provably belongs to the same site
    claims_internal: bool = False  # the client's HELO name, which nothing verifies, is in `domain`


class Trace(NamedTuple):
    fields: HeaderFields  # the trace headers that the recipient's servers wrote
    domain: bytes  # of the last of those servers


def find_trusted_trace(fields: HeaderFields) -> Trace:
    """Return the part of the trace in `fields` that the recipient's own servers wrote."""
    trusted: HeaderFields = []
    hop = Hop(b"", is_internal=True)
    border_count = 0
    for field in fields:
        name, value = field
        if name not in TRACE_NAMES:
            if trusted and name in ORIGINATOR_NAMES:
                break
        elif len(trusted) == MAX_TRACE_HEADERS:
            break
        elif name == RECEIVED:
            # A site's relay may lack reverse DNS, so its HELO name is believed, but for one hop only.
            if border_count and not (border_count == 1 and hop.claims_internal):
                break
            next_hop = parse_hop(value)
            if border_count and next_hop.domain != hop.domain:
                break
            hop = next_hop
            border_count += border_count > 0 or not hop.is_internal
            trusted.append(field)
        # Gmail and milters write results below their Received header, where a forged copy would be second.
        elif not border_count or (find_author_domain(value) == hop.domain and name not in dict(trusted)):
            trusted.append(field)
    return Trace(trusted, hop.domain)


def parse_hop(received: bytes) -> Hop:
    """Parse `received`, the value of a Received header.

    >>> parse_hop(b"from a.example.org (a.example.net [203.0.113.9]) by mx.example.org with ESMTP")
    Hop(domain=b'example.org', is_internal=False, claims_internal=True)
    """
    text = received[:MAX_SCANNED_BYTES].lower().partition(b" <")[0]  # an address may hold any text
    client, server_name, details = match.groups() if (match := HOP.match(text)) else (text, b"", b"")
    domain = get_site_domain(server_name)
    addresses = [address for address in IP_ADDRESS.findall(client) if not PRIVATE_NETWORK.match(address)]
    if not addresses:  # a header that was cut short may have had one
        return Hop(domain, is_internal=bool(match) or len(text) < MAX_SCANNED_BYTES)
    network = SERVER_NETWORK.match(details)
    is_same_network = network is not None and all(address.startswith(network[1]) for address in addresses)
    if is_same_network or MAILBOX_PROTOCOL.search(details):
        return Hop(domain, is_internal=True)
    if not _is_in_domain(FIRST_NAME.match(client), domain):
        return Hop(domain, _is_in_domain(REVERSE_DNS_NAME.match(client), domain))
    is_verified = b"(exim " in details or _is_in_domain(REVERSE_DNS_NAME.match(client), domain)
    return Hop(domain, is_verified, claims_internal=True)


def find_author_domain(value: bytes) -> bytes | None:
    """Return the domain of the server that `value`, an Authentication-Results or Received-SPF, names."""
    match = AUTHOR_NAME.match(value[:MAX_SCANNED_BYTES].lower())
    return get_site_domain(match[1]) if match else None


def get_site_domain(host: bytes) -> bytes:
    """Return the registered domain of `host`, without a list of public suffixes.

    >>> get_site_domain(b"mx1.mail.example.org."), get_site_domain(b"mx.example.co.uk")
    (b'example.org', b'example.co.uk')
    """
    labels = host.rstrip(b".").split(b".")
    has_registry_label = len(labels) > 2 and len(labels[-1]) == 2 and labels[-2] in REGISTRY_LABELS
    return b".".join(labels[-3 if has_registry_label else -2 :])


def _is_in_domain(host_match: re.Match[bytes] | None, domain: bytes) -> bool:
    return host_match is not None and get_site_domain(host_match[1]) == domain
