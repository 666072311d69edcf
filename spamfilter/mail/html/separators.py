"""Determine whether the edges of an element separate words, lines or paragraphs."""

import re

from spamfilter.mail.html.computed_style import (
    DEFAULT_FONT_PIXELS,
    is_collapsed,
    is_out_of_flow,
    resolve_length,
)
from spamfilter.mail.html.css_properties import Properties
from spamfilter.mail.html.default_styles import BLOCK_ELEMENTS

LINE_BREAK = "\0"  # not a line feed, which HTML treats as a space
PARAGRAPH_BREAK = 2 * LINE_BREAK
GAP = "\N{NO-BREAK SPACE}"  # a space that no box trims
IMAGE_BREAK = LINE_BREAK + GAP
BLANK_IN_LINE = re.compile(r"[\0 ]*+")
BLANK_OUT_OF_FLOW = re.compile(r"(?:[\0\s]|&nbsp;?|&#160;?|&#[xX][aA]0;?)*+")
MIN_GAP_PIXELS = 4  # the width of a space at the default font size
SEPARATORS = {"br": LINE_BREAK, "img": IMAGE_BREAK} | dict.fromkeys(
    "input button select textarea".split(), " "
)
SPACING_PROPERTIES = frozenset("padding-left padding-right margin-left margin-right width min-width".split())

type BlankPattern = re.Pattern[str] | None


def get_separators(name: str, properties: Properties) -> tuple[str, str, BlankPattern]:
    """Return the separators at the start and the end of an element, and `CascadedStyle.blank_pattern`."""
    display = properties["display"] or ("block" if name in BLOCK_ELEMENTS else "inline")
    if name in SEPARATORS:
        is_pixel = (
            name == "img" and display == "inline" and is_collapsed(properties, "width", DEFAULT_FONT_PIXELS)
        )
        return ("", "", None) if is_pixel else (SEPARATORS[name], SEPARATORS[name], None)
    if display == "contents":
        return "", "", None
    blank_pattern = BLANK_OUT_OF_FLOW if is_out_of_flow(properties) else None
    if not display.startswith("inline"):
        return PARAGRAPH_BREAK, PARAGRAPH_BREAK, blank_pattern
    is_atomic = display != "inline"
    separator = " " if is_atomic and name in BLOCK_ELEMENTS else ""
    if not SPACING_PROPERTIES.isdisjoint(properties):
        has_width = resolve_length(properties.get("width"), DEFAULT_FONT_PIXELS) >= MIN_GAP_PIXELS
        if is_atomic and (has_width or properties.get("min-width")):
            return GAP, GAP, blank_pattern
        start, end = _get_gap(properties, "left"), _get_gap(properties, "right")
        if start or end:
            return start or separator, end or separator, blank_pattern
    return separator, separator, blank_pattern or (BLANK_IN_LINE if is_atomic else None)


def _get_gap(properties: Properties, side: str) -> str:
    padding = resolve_length(properties.get(f"padding-{side}"), DEFAULT_FONT_PIXELS)
    margin = resolve_length(properties.get(f"margin-{side}"), DEFAULT_FONT_PIXELS)
    return GAP if padding + margin >= MIN_GAP_PIXELS else ""
