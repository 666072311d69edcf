"""The style of an element before any CSS: the browser's defaults, and presentational attributes."""

import re

from spamfilter.mail.html.css_properties import (
    BODY_COLOR,
    ZERO,
    Color,
    Length,
    Properties,
    parse_color,
    parse_value,
)

DISPLAY_BLOCK_NAMES = (
    "address article aside blockquote body center dd details dialog dir div dl dt fieldset figcaption figure"
    " footer form h1 h2 h3 h4 h5 h6 header hgroup hr html legend li listing main menu nav ol option p pre"
    " section summary ul xmp"
)
DISPLAY_NONE_NAMES = "audio base datalist desc iframe noembed noframes rp script style template title video"
USER_AGENT_RULES: list[tuple[str, Properties]] = [  # None marks a value that differs between mail clients
    (DISPLAY_BLOCK_NAMES, {"display": "block"}),
    (DISPLAY_NONE_NAMES, {"display": "none"}),
    ("table", {"display": "table", "text-indent": ZERO}),
    ("caption tbody td tfoot th thead tr", {"display": "table-part"}),
    ("button input select textarea", {"display": "inline-block", "color": None, "font-size": None}),
    ("button select textarea mark dialog", {"background-color": None}),
    ("mark dialog", {"color": None}),
    ("h1 h2 h3 big", {"font-size": Length(2, "em")}),
    ("listing pre textarea xmp", {"white-space": "pre"}),
    ("svg math", {"filter": True, "font-size": None}),
    ("svg", {"-svg": "graphics"}),
    ("bdo", {"unicode-bidi": "bidi-override"}),
]
INLINE: Properties = {"display": "inline"}
DEFAULT_PROPERTIES: dict[str, Properties] = {}
for names, properties in USER_AGENT_RULES:
    for name in names.split():
        DEFAULT_PROPERTIES.setdefault(name, INLINE.copy()).update(properties)

BLOCK_ELEMENTS = {
    name for name, rule in DEFAULT_PROPERTIES.items() if rule["display"] not in ("none", "inline")
}
BGCOLOR_ELEMENTS = frozenset("body table tbody thead tfoot tr td th marquee".split())
SVG_PROPERTIES: dict[str, Properties] = {
    "text": {"display": "block", "-svg": "text"},
    "foreignobject": {"display": "block", "-svg": ""},
    "metadata": {"display": "none"},
}
SVG_ATTRIBUTES = ("display", "visibility", "opacity")
HEX_COLOR = re.compile(r"#?([0-9a-f]{6})")
TRACKING_PIXEL_SIZE = re.compile(r"\s*+[0-3](?![\d%])")


def build_default_properties(
    name: str, attributes: dict[str, str], is_quirks_mode: bool, link_color: str
) -> Properties:
    properties = DEFAULT_PROPERTIES.get(name, INLINE).copy()
    if name == "table" and is_quirks_mode:  # browsers then reset these, though webmail does not
        properties["font-size"], properties["color"] = Length(16, "px"), BODY_COLOR
    elif name == "dialog" and "open" not in attributes:
        properties["display"] = "none"
    elif name == "img" and TRACKING_PIXEL_SIZE.match(attributes.get("width", "")):
        properties["width"] = ZERO
    if not attributes:
        return properties
    if "hidden" in attributes:
        properties["display"] = "none"
    if "dir" in attributes:
        properties["direction"] = attributes["dir"].lower()
    if name in BGCOLOR_ELEMENTS:
        if attributes.get("bgcolor"):
            properties["background-color"] = _parse_legacy_color(attributes["bgcolor"])
        if "background" in attributes:
            properties["background-image"] = True
    if name == "a" and "href" in attributes:
        properties["color"] = _parse_legacy_color(link_color)
    elif name in ("font", "body") and (color := attributes.get("color" if name == "font" else "text")):
        properties["color"] = _parse_legacy_color(color)
    if name == "font" and "size" in attributes:
        properties["font-size"] = None
    return properties


def build_svg_properties(name: str, attributes: dict[str, str]) -> Properties:
    """Return what an element adds to its default properties inside <svg>."""
    is_new_line = name == "tspan" and "x" in attributes
    properties = {**SVG_PROPERTIES.get("text" if is_new_line else name, {})}
    for attribute in SVG_ATTRIBUTES:
        if text := attributes.get(attribute, "")[:30].strip().lower():
            properties |= parse_value(attribute, text, is_quirks_mode=False)
    return properties


def _parse_legacy_color(text: str) -> Color | None:
    """Parse the common forms of a color attribute. Browsers accept any `text`, so the rest are unknown."""
    text = text[:30].strip().lower()
    if match := HEX_COLOR.fullmatch(text):
        return parse_color(f"#{match[1]}")
    is_common = (text.isalpha() and text != "transparent") or (text.startswith("#") and len(text) == 4)
    return parse_color(text) if is_common else None
