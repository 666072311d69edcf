"""Names for the reason of a section, selected by the tokens that carry its factor."""

import math
import re
from collections.abc import Mapping, Sequence
from itertools import islice

from spamfilter.explanation.sections import (
    MAX_DETAILS,
    MAX_NAME_LENGTH,
    MAX_SCANNED_LENGTH,
    SECTIONS,
    extract_address,
    extract_host,
    get_field_name,
)
from spamfilter.mail.links import abbreviate_link
from spamfilter.mail.message import ParsedMessage
from spamfilter.tokens.fields import Field
from spamfilter.tokens.normalization import normalize_words

MAX_HEADER_REPEATS = 30  # searched for the context of a word
MAX_LISTED_NAMES = 4
MIN_NAMED_FRACTION = 0.5  # of the strongest token's contribution: what each further name must have
# These sections have tokens that nearly all of a user's mail shares, such as the names of their own servers.
SHARED_KINDS = ("route", "program")
MIN_CARRIER_LOG_RATIO = math.log(2)  # below this magnitude, a token of those does not identify its section
DIFFUSE_NAME = "weak clues only"
MAX_CONTEXT_LENGTH = 30  # characters
TIE_TOLERANCE = 1e-9  # relative

type FieldWord = tuple[bytes, str]
type Contributions = Mapping[FieldWord, float]  # the magnitudes of the log ratios on their reason's side


def select_names(kind: str, message: ParsedMessage, contributions: Contributions) -> list[str]:
    """Name the details of the section `kind` that have the strongest of `contributions`, strongest first.

    A detail ranks by its strongest token, not by their sum: a host of both classes has many weak ones.
    """
    if not contributions:
        return []
    candidates = _find_candidates(kind, message)
    remaining = dict(contributions)
    (field, word), max_contribution = max(remaining.items(), key=lambda item: item[1])
    if kind in SHARED_KINDS and max_contribution < MIN_CARRIER_LOG_RATIO:
        return [DIFFUSE_NAME]

    def rank_candidate(candidate: tuple[str, set[FieldWord]]) -> tuple[float, float]:
        values = [remaining[token] for token in candidate[1] if token in remaining]
        return max(values, default=0), math.fsum(values)  # `sum` would depend on set order

    names = []
    max_named_contribution = max((rank_candidate(candidate)[0] for candidate in candidates), default=0)
    if max_named_contribution < max_contribution * (1 - TIE_TOLERANCE):
        names.append(_describe_token(message, field, word))
    while candidates and len(names) < MAX_LISTED_NAMES:
        name, tokens = best = max(candidates, key=rank_candidate)
        if rank_candidate(best)[0] < MIN_NAMED_FRACTION * max_contribution:
            break
        if name not in names:
            names.append(name)
        remaining = {token: value for token, value in remaining.items() if token not in tokens}
    return names


def describe_section(kind: str, message: ParsedMessage, names: Sequence[str]) -> str:
    """Describe the section `kind` on one line by `names`, or by its details if there are none."""
    all_names = list(dict.fromkeys(name for name, _ in _find_candidates(kind, message)))
    if kind == "sender":  # readers look for the address, whatever its factor
        address = extract_address(message.get_header(b"from"))
        return "; ".join(filter(None, [address, *[name for name in names if name != address][:1]]))
    names = names or all_names[:MAX_LISTED_NAMES]
    if kind in ("links", "attachments", "recipients"):
        unnamed = [name for name in all_names if not any(_mentions_name(text, name) for text in names)]
        return format_name_list(names, len(names) + len(unnamed))
    return format_name_list(names)


def _mentions_name(text: str, name: str) -> bool:
    return text == name or text.endswith(f" {name}")


def _describe_token(message: ParsedMessage, field: bytes, word: str) -> str:
    """Name a `word` that is in no detail by the header `field`, or by the host of the link that has it."""
    for url in message.links[:MAX_DETAILS] if field == Field.LINK else ():
        if word in _split_words(abbreviate_link(url)) and (host := extract_host(url)):
            return f"“{word}” in a link to {host}"
    return f"“{_quote_context(message, field, word)}” in {get_field_name(field)}"


def _split_words(text: str) -> list[str]:
    return normalize_words(text[:MAX_SCANNED_LENGTH]).decode().split()


def _quote_context(message: ParsedMessage, field: bytes, word: str) -> str:
    """Return `word` as it stands in the header `field`: in its compound, or else between its neighbors."""
    values = (value[:MAX_SCANNED_LENGTH] for name, value in message.root.fields if name == field)
    text = b" ; ".join(islice(values, MAX_HEADER_REPEATS)).decode(errors="replace")
    chunks = re.findall(r"[^\s();,\"<>]+|[();,]", text)
    for index, chunk in enumerate(chunks):
        if word in (words := _split_words(chunk)):
            neighbors = chunks[max(index - 1, 0) : index + 2]
            context = chunk if len(words) > 1 else " ".join(filter(str.isalpha, neighbors))
            is_usable = chunk in context and len(context) <= MAX_CONTEXT_LENGTH
            return context if is_usable else word
    return word


def _find_candidates(kind: str, message: ParsedMessage) -> list[tuple[str, set[FieldWord]]]:
    """Return the name and the tokens of each detail of the section `kind`."""
    candidates = []
    for name, field, text in islice(SECTIONS[kind].find_details(message), MAX_DETAILS):
        if name and text:
            candidates.append((name[:MAX_NAME_LENGTH], {(field, word) for word in _split_words(text)}))
    return candidates


def format_name_list(names: Sequence[str], total_count: int = 0) -> str:
    """Join as many of `names` as fit in `MAX_NAME_LENGTH`, and count the others of `total_count`.

    >>> format_name_list(["a" * 30, "b" * 10, "c" * 30], 4)
    'aaaaaaaaaaaaaaaaaaaaaaaaaaaaaa, bbbbbbbbbb and 2 more'
    """
    text = ""
    for listed_count in range(min(len(names), MAX_LISTED_NAMES), 0, -1):
        text = ", ".join(names[:listed_count])
        if listed_count < total_count:
            text += f" and {total_count - listed_count:,} more"
        if len(text) <= MAX_NAME_LENGTH:
            break
    return text
