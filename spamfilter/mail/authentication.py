"""The results of SPF, DKIM and DMARC, as the recipient's own servers reported them (RFC 8601)."""

import re
from typing import NamedTuple

from spamfilter.mail.headers import MAX_HEADER_BYTES, HeaderFields
from spamfilter.mail.trace import (
    AUTHENTICATION_RESULTS,
    MAX_TRACE_HEADERS,
    find_author_domain,
    find_trusted_trace,
    get_site_domain,
)

# All patterns match lower-case text.
DMARC_FAILURE = re.compile(rb"dmarc(?:/1)?\s*+=\s*+fail")
COMMENT_OR_STRING = re.compile(rb'\\.|"(?:[^"\\]|\\.)*+"|\((?:[^()\\]|\\.|\([^()]*+\))*+\)', re.S)
RESULT = re.compile(rb"(?:^|;)\s*+(spf|dkim|dmarc)(?:/1)?\s*+=\s*+(\w++)([^;]*+)")
IDENTITY_DOMAIN = re.compile(rb"\s(?:header\.[di]|smtp\.mailfrom)=(?:\S*@)?+([\w.-]++)")


class DmarcFailure(NamedTuple):
    authenticated_domains: frozenset[bytes]  # the sites that did pass SPF or DKIM, such as a mailing list's


def find_dmarc_failure(fields: HeaderFields) -> DmarcFailure | None:
    """Return the failure if the topmost DMARC result of the recipient's own servers in `fields` is one."""
    headers = [field for field in fields if field[0] == AUTHENTICATION_RESULTS][:MAX_TRACE_HEADERS]
    if not any(DMARC_FAILURE.search(value.lower()) for _, value in headers):
        return None
    trace = find_trusted_trace(fields)
    # A server may write one header for each method. A forged one can only come after the real one.
    own_results = [
        _parse_results(value)
        for name, value in headers
        if (name, value) in trace.fields or find_author_domain(value) == trace.domain
    ]
    verdicts = ([result for method, result, _ in results if method == b"dmarc"] for results in own_results)
    if b"fail" not in next(filter(None, verdicts), []):
        return None
    return DmarcFailure(_find_authenticated_domains(own_results))


def _parse_results(value: bytes) -> list[tuple[bytes, bytes, bytes]]:
    """Return the method, result and properties of each result in `value`."""
    return RESULT.findall(COMMENT_OR_STRING.sub(b"", value[:MAX_HEADER_BYTES].lower()))


def _find_authenticated_domains(own_results: list[list[tuple[bytes, bytes, bytes]]]) -> frozenset[bytes]:
    """Return the domains that passed SPF or DKIM in the headers down to the one with the DMARC result."""
    domains: set[bytes] = set()
    for results in own_results:
        passed = b" ".join(properties for _, result, properties in results if result == b"pass")
        domains.update(map(get_site_domain, IDENTITY_DOMAIN.findall(passed)))
        if any(method == b"dmarc" for method, *_ in results):
            break
    return frozenset(domains)
