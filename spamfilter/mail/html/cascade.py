"""The CSS cascade: an element's default style, matching rules and inline style."""

from typing import NamedTuple

from msgspec import Struct

from spamfilter.mail.html.cache import SizeBoundedCache
from spamfilter.mail.html.computed_style import EFFECTIVE_PROPERTIES, prune_properties
from spamfilter.mail.html.css_lexer import simplify_css
from spamfilter.mail.html.css_properties import INHERIT, Declarations, Properties, parse_declarations
from spamfilter.mail.html.default_styles import build_default_properties, build_svg_properties
from spamfilter.mail.html.separators import BlankPattern, get_separators
from spamfilter.mail.html.stylesheet import MatchedRules
from spamfilter.mail.html.tokenizer import StyleKey, decode_references


class DocumentSettings(NamedTuple):
    is_quirks_mode: bool
    link_color: str


class CascadedStyle(Struct, gc=False):
    properties: Properties
    can_hide: bool  # False if `properties` cannot change the visibility of text
    start_separator: str  # between the element's text and the preceding text
    end_separator: str
    blank_pattern: BlankPattern  # matches the content with which it takes no space in the line
    has_image: bool  # as its background


def _cascade_styles(cache_key: tuple[StyleKey, MatchedRules, DocumentSettings, bool]) -> CascadedStyle:
    (name, inline_css, attribute_items), rules, (is_quirks_mode, link_color), is_in_svg = cache_key
    attributes = dict(attribute_items)
    properties = build_default_properties(name, attributes, is_quirks_mode, link_color)
    if is_in_svg:
        properties |= build_svg_properties(name, attributes)
    important_blocks = []
    for css, is_certain in rules:
        normal, important = RULE_CACHE[css, is_quirks_mode]
        _merge_properties(properties, normal, is_certain)
        important_blocks.append((important, is_certain))
    if inline_css:
        normal, important = INLINE_STYLE_CACHE[inline_css, is_quirks_mode]
        properties |= normal
        important_blocks.append((important, True))
    for important, is_certain in important_blocks:
        if important:
            _merge_properties(properties, important, is_certain)
    separators, has_image = get_separators(name, properties), bool(properties.get("background-image"))
    prune_properties(properties)
    can_hide = properties["display"] == "none" or not EFFECTIVE_PROPERTIES.isdisjoint(properties)
    return CascadedStyle(properties, can_hide, *separators, has_image)


def _merge_properties(properties: Properties, declared: Properties, is_certain: bool) -> None:
    """Merge `declared` into `properties`. Unless `is_certain`, each value that would change becomes None."""
    if is_certain:
        properties |= declared
    else:
        for name, value in declared.items():
            if properties.get(name, INHERIT) != value:
                properties[name] = None


def _parse_inline_style(cache_key: tuple[str, bool]) -> Declarations:
    css, is_quirks_mode = cache_key
    return parse_declarations(simplify_css(decode_references(css), is_stylesheet=False), is_quirks_mode)


def _get_key_size(cache_key: tuple[StyleKey, MatchedRules, DocumentSettings, bool]) -> int:
    (name, inline_css, attribute_items), rules, _, _ = cache_key
    return len(name) + len(inline_css) + 50 * len(attribute_items) + sum([len(css) for css, _ in rules])


CASCADE_CACHE = SizeBoundedCache(_cascade_styles, _get_key_size)
INLINE_STYLE_CACHE = SizeBoundedCache(_parse_inline_style, lambda key: len(key[0]))
RULE_CACHE = SizeBoundedCache[tuple[str, bool], Declarations](
    lambda key: parse_declarations(*key), lambda key: len(key[0])
)
