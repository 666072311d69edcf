"""Parse CSS selectors and media queries, and determine whether each applies certainly or only possibly."""

import re
from math import inf
from typing import NamedTuple

MIN_SCREEN_PIXELS, MAX_SCREEN_PIXELS = 320, 2560  # widths

IDENTIFIER = r"[^\0-,./:-@\[-^`{-\x7f]++"  # letters, digits, "-", "_" and all non-ASCII characters
ARGUMENT = r"\((?:[^()]++|\((?:[^()]++|\([^()]*+\))*+\))*+\)"
QUALIFIER = rf"&|\[[^\]]*+\]|::?{IDENTIFIER}(?:{ARGUMENT})?+"
COMPLEX_SELECTOR = re.compile(rf"(?:[^,(]++|{ARGUMENT})*+")
COMPOUND_SELECTOR = re.compile(
    rf"\s*+([>+~]?)\s*+((?:{IDENTIFIER}|[*&])?+(?:[.#]{IDENTIFIER}|{QUALIFIER})*+)", re.A
)
SIMPLE_SELECTOR = re.compile(rf"[.#]?{IDENTIFIER}|{QUALIFIER}", re.A)
ATTRIBUTE_SELECTOR = re.compile(rf"\[\s*+({IDENTIFIER})\s*+(\]?)")
INVALID_IDENTIFIER = re.compile(r"[.#]?-?(?:\d|$)")
# These select a transient state, or something other than the element's own text.
IGNORED_PSEUDO = re.compile(r"::?(?:hover|active|focus|visited|selection|placeholder|marker)\b")
PSEUDO_ELEMENT = re.compile(r"::?(before|after)$", re.I)
MEDIA_WIDTH = re.compile(r"\(\s*+(min|max)-(?:device-)?width\s*+:\s*+(\d{1,9}(?:\.\d+)?)(px|r?em|)\s*+\)")
OTHER_MEDIA = re.compile(r"print|speech|tv|handheld|amzn-\w+|yahoo|\(\s*prefers-color-scheme\s*:\s*dark\s*\)")
AND_OPERATOR = re.compile(r"\band\b")


class CompoundSelector(NamedTuple):
    features: frozenset[str]  # that an element must have, such as {"td", ".wide", "#top", "[align"}
    is_child: bool  # the combinator before it is ">", not the descendant combinator


class Selector(NamedTuple):
    """A parsed selector. Unless `is_exact`, it matches a superset of what its source text matches."""

    compounds: list[CompoundSelector]
    specificity: tuple[int, int, int]
    is_exact: bool


def parse_selectors(text: str, is_quirks_mode: bool) -> list[Selector]:
    """Parse the list `text`. Browsers drop a list with any error, so one possible error makes all inexact."""
    selectors = []
    is_valid, offset = True, 0
    while offset <= len(text):
        source = COMPLEX_SELECTOR.match(text, offset)[0]  # type: ignore[index]  # it matches the empty string
        offset += len(source) + 1
        source, *pseudo_element = PSEUDO_ELEMENT.split(source.strip())
        if pseudo_element and source[-1:] in " >+~":
            source += "*"
        if (selector := _parse_selector(source, is_quirks_mode)) is None:
            return []
        if pseudo_element:  # it is matched as a child of its element
            selector.compounds.append(CompoundSelector(frozenset([f"::{pseudo_element[0].lower()}"]), True))
        has_ignored_pseudo = bool(IGNORED_PSEUDO.search(source))
        is_valid = is_valid and (selector.is_exact or ":" not in source or has_ignored_pseudo)
        if not has_ignored_pseudo or "(" in source:
            selectors.append(selector)
    return selectors if is_valid else [selector._replace(is_exact=False) for selector in selectors]


def _parse_selector(text: str, is_quirks_mode: bool) -> Selector | None:
    compounds: list[CompoundSelector] = []
    id_count = class_count = type_count = offset = 0
    is_exact = True
    while offset < len(text):
        match = COMPOUND_SELECTOR.match(text, offset)
        if not match or not match[2]:
            return None
        combinator, offset = match[1], match.end()
        if combinator in ("+", "~") or (combinator and not compounds):
            compounds, is_exact = [], False
        features = []
        for simple_selector in SIMPLE_SELECTOR.findall(match[2]):
            feature, is_sufficient = _get_required_feature(simple_selector, is_quirks_mode)
            features.append(feature)
            is_exact = is_exact and is_sufficient
            id_count += simple_selector.count("#")
            class_count += simple_selector.count(".") + (simple_selector[0] in "[:")
            type_count += simple_selector[0] not in ".#[:"
        is_child = combinator == ">" and bool(compounds)
        compounds.append(CompoundSelector(frozenset(filter(None, features)), is_child))
    return Selector(compounds, (id_count, class_count, type_count), is_exact) if compounds else None


def _get_required_feature(simple_selector: str, is_quirks_mode: bool) -> tuple[str, bool]:
    """Return a feature that an element needs to match `simple_selector`, and whether it is sufficient."""
    if simple_selector.lower() == ":root":
        return "html", True
    if attribute := ATTRIBUTE_SELECTOR.match(simple_selector):
        return f"[{attribute[1].lower()}", bool(attribute[2])
    if simple_selector[0] in ":&[":
        return "", False
    is_case_sensitive = not is_quirks_mode and simple_selector[0] in ".#"
    feature = simple_selector if is_case_sensitive else simple_selector.lower()
    return feature, not INVALID_IDENTIFIER.match(simple_selector)


def evaluate_media_queries(text: str) -> bool | None:
    """Return True if the query list `text` matches every screen, False if it matches none, else None."""
    results = {_evaluate_query(query.strip().removeprefix("only ")) for query in text.lower().split(",")}
    return True if True in results else None if None in results else False


def _evaluate_query(query: str) -> bool | None:
    if query.startswith("not "):
        result = _evaluate_query(query[4:]) if "not " not in query[4:] else None
        return None if result is None else not result
    min_width, max_width, is_known = 0.0, inf, True
    for condition in map(str.strip, AND_OPERATOR.split(query)):
        if match := MEDIA_WIDTH.fullmatch(condition):
            pixels = float(match[2]) * (16 if "em" in match[3] else 1)
            if match[1] == "min":
                min_width = max(min_width, pixels)
            else:
                max_width = min(max_width, pixels)
        elif OTHER_MEDIA.fullmatch(condition):
            return False
        elif condition not in ("screen", "all", ""):
            is_known = False
    if max(min_width, MIN_SCREEN_PIXELS) > min(max_width, MAX_SCREEN_PIXELS):
        return False
    return True if is_known and min_width <= MIN_SCREEN_PIXELS and max_width >= MAX_SCREEN_PIXELS else None
