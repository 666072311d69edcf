"""Parse the CSS declarations that affect the visibility of text.

An unsupported value parses as None, which never hides anything. A declaration is dropped only if browsers
certainly drop it, so that `display:none; display:nonsense` still hides.
"""

import re
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any, NamedTuple

from msgspec import Struct
lazy import tinycss2.color4

from spamfilter.mail.html.cache import SizeBoundedCache
from spamfilter.mail.html.css_lexer import ENCODED_STRING, decode_string

MAX_VALUE_CHARACTERS = 200
WHITESPACE = " \t\n\r\f"
INHERIT = sentinel("INHERIT")
BODY_COLOR = sentinel("BODY_COLOR")  # the color of <body>, to which a table resets in quirks mode
CSS_WIDE_KEYWORDS = ("inherit", "unset", "initial", "revert", "revert-layer")
INHERITED_PROPERTIES = ("color", "font-size", "visibility", "text-indent", "white-space")
SIDES = ("top", "right", "bottom", "left")
OFFSET_PROPERTIES = ("left", "top", "right", "bottom")
PADDING_PROPERTIES = tuple(f"padding-{side}" for side in SIDES)
MARGIN_PROPERTIES = tuple(f"margin-{side}" for side in SIDES)
SPACING_PROPERTIES = ("letter-spacing", "word-spacing")
# With any of these, the text and background colors do not determine the contrast.
EFFECT_PROPERTIES = (
    "text-shadow box-shadow text-stroke text-stroke-width text-fill-color background-clip filter"
    " backdrop-filter mix-blend-mode color-scheme"
).split()

PIXELS_PER_UNIT = {"px": 1, "pt": 4 / 3, "pc": 16, "in": 96, "cm": 38, "mm": 3.8, "q": 1, "vw": 10, "vh": 10}
EMS_PER_UNIT = {"em": 1, "ex": 0.5, "ch": 0.5}
NO_EFFECT_VALUE = re.compile(r"none|normal|auto|1|(?:0(?:px|pt|em|%)?\s*+)++")
LAYER_KEYWORDS = "none repeat no-repeat repeat-x repeat-y scroll fixed left right top bottom center".split()
SIDE_INDEXES = {1: (0, 0, 0, 0), 2: (0, 1, 0, 1), 3: (0, 1, 2, 1), 4: (0, 1, 2, 3)}  # by number of values
DIMENSION = re.compile(r"([+-]?(?:[0-9]*\.)?[0-9]+(?:e[+-]?[0-9]+)?)(%|[a-z]*)")
COMPONENT = re.compile(r"[,/]|[^ \t\n\r\f,/(]*+\([^)]*+\)?|[^ \t\n\r\f,/(]++")
HEX_COLOR = re.compile(r"(#?)([0-9a-f]{6}|[0-9a-f]{3})")
CONTENT_ITEM = re.compile(  # a string, an attribute, or something that displays no words
    rf"\s*+(?:{ENCODED_STRING.pattern}|attr\(\s*+([\w-]++)\s*+\)|(?:url|counter)\([\w\0-]*+\)|(?:open|close)-quote)"
)
CONTENT_VALUE = re.compile(
    rf"((?:{CONTENT_ITEM.pattern})++)(?:\s*+/(?:{CONTENT_ITEM.pattern})++)?"
)  # "/" starts alt text
KEYWORD_PREFIXES = {  # any other single keyword is invalid for these properties
    "display": re.compile(r"none$|block|inline|flex|grid|table|list-item|contents|flow|ruby|math|run-in|-"),
    "visibility": re.compile(r"(?:visible|hidden|collapse)$"),
    "font-size": re.compile(r"(?:x+-)?(?:small|large)|medium|math|-"),
    "opacity": re.compile(r"-"),
    "color": re.compile(  # system colors
        r"current|accent|active|app|back|button|ca[np]|field|graytext|highlight|in[af]|link|mark|menu|scroll"
        r"|selected|threed|visited|window|-"
    ),
}
ZERO_AREA_VALUES = {
    "transform": re.compile(r"scale[xy]?\(\s*0(?:\.0+\d*)?\s*(?:,[\s\d.]+)?\)"),
    "clip": re.compile(r"rect\((?:\s*(?:0|[01]px)\s*,?){4}\)"),
    "clip-path": re.compile(r"inset\((?:50|100)%\)|circle\(0(?:px|%)?\)"),
}

type Properties = dict[str, Any]  # parsed values by longhand name


class Declarations(NamedTuple):
    normal: Properties
    important: Properties


class Length(Struct, frozen=True, gc=False):
    value: float
    unit: str  # px, em, rem or %


class Color(Struct, frozen=True, gc=False):
    red: float
    green: float
    blue: float
    alpha: float = 1.0


TRANSPARENT = Color(0, 0, 0, 0)
ZERO = Length(0, "px")


def _parse_keyword(text: str) -> str | None:
    return text if text.replace("-", "").isalpha() else None


def _parse_length(text: str) -> Length | None:
    if not (match := DIMENSION.fullmatch(text)):
        return None
    value, unit = float(match[1]), match[2]
    if not value and (unit in ("", "px", "em", "pt")):
        return ZERO
    if unit in PIXELS_PER_UNIT:
        return Length(value * PIXELS_PER_UNIT[unit], "px")
    if unit in EMS_PER_UNIT:
        return Length(value * EMS_PER_UNIT[unit], "em")
    return Length(value, unit) if unit in ("%", "rem") else None


def _parse_size(text: str) -> Length | None:
    length = _parse_length(text)
    return length if length and length.value >= 0 else None


def _parse_opacity(text: str) -> float | None:
    match = DIMENSION.fullmatch(text)
    return float(match[1]) / (100 if match[2] else 1) if match and match[2] in ("", "%") else None


@lru_cache(4096)
def parse_color(text: str) -> Color | None:
    if (match := HEX_COLOR.fullmatch(text)) and match[1]:  # nearly all colors, so most mail needs no tinycss2
        digits = match[2] if len(match[2]) == 6 else "".join([2 * digit for digit in match[2]])
        return Color(*[channel / 255 for channel in bytes.fromhex(digits)])
    try:
        color = tinycss2.color4.parse_color(text)
    except ValueError:  # raised for an empty color()
        return None
    if not isinstance(color, tinycss2.color4.Color) or color.space not in ("srgb", "hsl", "hwb"):
        return None
    return Color(*[min(max(channel or 0, 0), 1) for channel in color.to("srgb")])


def _parse_content(text: str) -> str | None:
    """Return the strings of `text`, escaped as HTML, with the name in each `attr()` between two NULs."""
    if not (match := CONTENT_VALUE.fullmatch(text)):
        return None
    items = [
        f"\0{name}\0" if name else digits and decode_string(digits).replace("&", "&amp;")
        for digits, name in CONTENT_ITEM.findall(match[1])
    ]
    return "".join(items)


def _has_effect(text: str) -> bool:
    return not NO_EFFECT_VALUE.fullmatch(text)


def _has_area(text: str) -> bool | None:
    if any(pattern.fullmatch(text) for pattern in ZERO_AREA_VALUES.values()):
        return False
    return True if text == "none" else None


LONGHAND_PARSERS: dict[str, Callable[[str], object]] = {
    **dict.fromkeys("display visibility position float overflow-x overflow-y".split(), _parse_keyword),
    **dict.fromkeys("white-space direction unicode-bidi".split(), _parse_keyword),
    **dict.fromkeys("font-size height width max-height max-width".split(), _parse_size),
    **dict.fromkeys([*OFFSET_PROPERTIES, *MARGIN_PROPERTIES, *PADDING_PROPERTIES], _parse_length),
    **dict.fromkeys([*SPACING_PROPERTIES, "text-indent"], _parse_length),
    **dict.fromkeys("color background-color".split(), parse_color),
    **dict.fromkeys("background-image min-height min-width zoom animation".split(), _has_effect),
    **dict.fromkeys(EFFECT_PROPERTIES, _has_effect),
    **dict.fromkeys(ZERO_AREA_VALUES, _has_area),
    "opacity": _parse_opacity,
    "content": _parse_content,
    "box-shadow": lambda text: "inset" in text or "var(" in text,
    "background-clip": lambda text: not text.endswith("-box"),
    "color-scheme": lambda text: "light" not in text and text != "normal",
}
PROPERTY_ALIASES = {
    "animation-name": "animation",
    "scale": "zoom",
    "translate": "zoom",
    "min-block-size": "min-height",
    "block-size": "height",
    "inline-size": "width",
}


def _expand_font(text: str) -> Properties:
    """Find the size in `text`, as in `700 12px/1 serif`: the first length, which a family must follow."""
    size = next(filter(None, map(_parse_length, COMPONENT.findall(text)[:-1])), None)
    return {"font-size": size if size and size.value >= 0 and "(" not in text else None}


def _expand_background(text: str) -> Properties:
    """Find the color and the image in `text`. An unsupported function may be either."""
    components = COMPONENT.findall(text)
    values = [value for value in components if value not in LAYER_KEYWORDS and not _parse_length(value)]
    color = None if len(values) > 1 else parse_color(values[0]) if values else TRANSPARENT
    return {"background-color": color, "background-image": "url(" in text}


def _expand_sides(longhands: tuple[str, ...], text: str) -> Properties:
    values = text.split()
    if "(" in text or not 1 <= len(values) <= 4:
        return dict.fromkeys(longhands)
    lengths = [_parse_length(value) for value in values]
    return {name: lengths[index] for name, index in zip(longhands, SIDE_INDEXES[len(values)], strict=True)}


def _expand_overflow(text: str) -> Properties:
    return dict.fromkeys(("overflow-x", "overflow-y"), _parse_keyword(text))


# For each shorthand: its parser, and the longhands that it sets.
SHORTHANDS: dict[str, tuple[Callable[[str], Properties], tuple[str, ...]]] = {
    "font": (_expand_font, ("font-size",)),
    "background": (_expand_background, ("background-color", "background-image")),
    "margin": (partial(_expand_sides, MARGIN_PROPERTIES), MARGIN_PROPERTIES),
    "padding": (partial(_expand_sides, PADDING_PROPERTIES), PADDING_PROPERTIES),
    "overflow": (_expand_overflow, ("overflow-x", "overflow-y")),
    "inset": (lambda _: dict.fromkeys(OFFSET_PROPERTIES), OFFSET_PROPERTIES),
    "all": (lambda _: dict.fromkeys(LONGHAND_PARSERS), tuple(LONGHAND_PARSERS)),
}
PROPERTY_NAMES = (*LONGHAND_PARSERS, *SHORTHANDS, *PROPERTY_ALIASES)


def parse_declarations(simplified_css: str, is_quirks_mode: bool) -> Declarations:
    normal: Properties = {}
    important: Properties = {}
    cache = QUIRKS_DECLARATION_CACHE if is_quirks_mode else DECLARATION_CACHE
    for declaration in simplified_css.split(";"):
        properties, is_important = cache[declaration]
        if properties:
            (important if is_important else normal).update(properties)
    return Declarations(normal, important)


def _parse_declaration(declaration: str, is_quirks_mode: bool) -> tuple[Properties, bool]:
    name, _, text = declaration.lower().partition(":")
    name = name.strip(WHITESPACE).removeprefix("-webkit-")
    name = PROPERTY_ALIASES.get(name, name)
    text, exclamation_mark, priority = text.partition("!")
    text = text.strip(WHITESPACE)
    if not text or (name not in LONGHAND_PARSERS and name not in SHORTHANDS):
        return {}, False
    if exclamation_mark and priority.strip() != "important":
        return {}, False
    return parse_value(name, text, is_quirks_mode), bool(exclamation_mark)


def parse_value(name: str, text: str, is_quirks_mode: bool) -> Properties:
    if name == "content":
        return {name: _parse_content(text)}
    if "\0" in text:
        text = ENCODED_STRING.sub("_", text)
    if text in CSS_WIDE_KEYWORDS or len(text) > MAX_VALUE_CHARACTERS:
        longhands = SHORTHANDS[name][1] if name in SHORTHANDS else (name,)
        inherited = INHERITED_PROPERTIES if text in ("inherit", "unset") else ()
        return {longhand: INHERIT if longhand in inherited else None for longhand in longhands}
    if name in SHORTHANDS:
        return SHORTHANDS[name][0](text)
    parser = LONGHAND_PARSERS[name]
    if is_quirks_mode and parser is parse_color and (match := HEX_COLOR.fullmatch(text)):
        text = f"#{match[2]}"
    value = parser(text)
    if is_quirks_mode and value is None and parser in (_parse_length, _parse_size) and text[-1].isdigit():
        value = parser(f"{text}px")
    if name in KEYWORD_PREFIXES and not isinstance(value, Color) and _parse_keyword(text):
        return {name: value} if KEYWORD_PREFIXES[name].match(text) else {}
    return {name: value}


DECLARATION_CACHE = SizeBoundedCache(partial(_parse_declaration, is_quirks_mode=False), len)
QUIRKS_DECLARATION_CACHE = SizeBoundedCache(partial(_parse_declaration, is_quirks_mode=True), len)
