"""Split HTML into text and tags, as the HTML standard's tokenizer does."""

import html
import re
from collections.abc import Hashable
from functools import lru_cache

from msgspec import Struct

from spamfilter.mail.html.cache import SizeBoundedCache
from spamfilter.mail.html.element_types import ELEMENT_TYPES, OTHER_TYPE, RAW_TEXT, ElementType

SPACE = r" \t\n\r\f"
TAG_NAME = rf"[a-zA-Z][^{SPACE}/>]*+"
ATTRIBUTE_VALUE = rf"""[{SPACE}]*+(?:"[^"]*+"?|'[^']*+'?|[^{SPACE}>]*+)"""
PLAIN_ATTRIBUTES = (
    r'(?: [a-z-]++="[^"]*+")*+'  # the usual form, which the general pattern matches more slowly
)
TAG_END = rf"(?:>|{PLAIN_ATTRIBUTES}[{SPACE}/]*+(?:[^>][^>=/]*+(?:={ATTRIBUTE_VALUE}|)[{SPACE}/]*+)*+>?)"
# These elements contain no tags, so each forms one token with its content.
RAW_TEXT_NAME = "|".join(sorted(RAW_TEXT))
TOKEN = re.compile(
    rf"(<(?:/{TAG_NAME}{TAG_END}"
    rf"|(?=[stxinSTXIN])(?ai:({RAW_TEXT_NAME})(?=[{SPACE}/>]){TAG_END}(?:[^<]++|<(?!/\2[{SPACE}/>]))*+)"
    rf"|{TAG_NAME}{TAG_END}"
    r"|!--(?:-?>|(?:[^-]++|-(?!-!?>))*+(?:--!?>)?)"
    r"|[!?/][^>]*+>?))"
)
TAG_OPEN = re.compile(rf"<(/?)({TAG_NAME})")
START_TAG = re.compile(rf"<{TAG_NAME}{TAG_END}")
ATTRIBUTE = re.compile(
    rf"""([^{SPACE}/>][^{SPACE}/>=]*+)"""
    rf"""(?:[{SPACE}]*+=[{SPACE}]*+["']?+((?<=")[^"]*+|(?<=')[^']*+|[^{SPACE}>]*+)["']?|)"""
)
ANY_TAG = re.compile(r"<[a-zA-Z!?/][^<>]*+>")
CHARACTER_REFERENCE = re.compile(r"(&#?[a-zA-Z0-9]{1,32}+;?)")
LEADING_ZEROS = re.compile(r"(&#[xX]?0)0++")

CDATA = re.compile(r"<!\[CDATA\[(.*?)(?:\]\]>|\Z)", re.S)
STYLE_ATTRIBUTES = {  # the presentational ones, each with the number of characters of its value that matter
    **dict.fromkeys(("bgcolor", "color", "text", "dir", "display", "visibility", "opacity"), 30),
    **dict.fromkeys(("hidden", "open", "background", "size", "href", "x"), 0),
}
IMAGE_STYLE_ATTRIBUTES = {"hidden": 0, "width": 30}

type StyleKey = tuple[str, str, tuple[tuple[str, str], ...]]  # the name, inline style and style attributes


class Tag(Struct, eq=False, gc=False):
    name: str  # empty for a comment, doctype or processing instruction
    attributes: dict[str, str]
    is_end: bool = False
    is_self_closing: bool = False
    raw_text: str | None = None  # the content of a raw text element
    type: ElementType = OTHER_TYPE
    style_key: StyleKey = ("", "", ())
    box_key: Hashable = None  # `style_key` and all that selectors test
    step_count: int = 0  # the part of the cost of its box that grows with its size


NULL_TAG = Tag("", {})


def build_start_tag(
    name: str, attributes: dict[str, str], is_self_closing: bool = False, raw_text: str | None = None
) -> Tag:
    get = attributes.get
    classes, id = get("class", ""), get("id", "")
    lengths = IMAGE_STYLE_ATTRIBUTES if name == "img" else STYLE_ATTRIBUTES
    items = [(key, attributes[key][: lengths[key]]) for key in attributes if key in lengths]
    style_key = (name, get("style", ""), tuple(items))
    box_key = (style_key, "\0".join([classes, id, *attributes]))
    step_count = (len(classes) + len(id)) // 16 + len(attributes) // 4
    type = ELEMENT_TYPES.get(name, OTHER_TYPE)
    return Tag(name, attributes, False, is_self_closing, raw_text, type, style_key, box_key, step_count)


def tokenize_html(markup: str, max_tags: int) -> tuple[list[str], list[str]]:
    """Return the first `max_tags` tags of `markup`, and the texts before, between and after them."""
    chunks = TOKEN.split(markup, max_tags)
    return chunks[1::3], chunks[::3]


def _parse_tag(token: str) -> Tag:
    if not (tag_open := TAG_OPEN.match(token)):
        cdata = CDATA.match(token)
        return build_start_tag("#cdata", {}, raw_text=cdata[1]) if cdata else NULL_TAG
    name = tag_open[2].lower()
    if tag_open[1]:
        return Tag(name, {}, is_end=True)
    raw_text = None
    if name in RAW_TEXT and (start_tag := START_TAG.match(token)):
        token, raw_text = start_tag[0], token[start_tag.end() :]
    attributes = dict(reversed(ATTRIBUTE.findall(token, tag_open.end())))  # the first duplicate wins
    if attributes and not "".join(attributes).islower():
        attributes = {key.lower(): value for key, value in attributes.items()}
    return build_start_tag(name, attributes, token.endswith("/>"), raw_text)


TAG_CACHE = SizeBoundedCache(_parse_tag, len)
_decode_reference = lru_cache(1024)(html.unescape)


def strip_tags(markup: str) -> str:
    """Return all the text of `markup`, including hidden text. This is the cheap fallback."""
    return ANY_TAG.sub(" ", markup)


def decode_references(text: str) -> str:
    if "&" not in text:
        return text
    chunks = CHARACTER_REFERENCE.split(LEADING_ZEROS.sub(r"\1", text) if "&#" in text else text)
    chunks[1::2] = map(_decode_reference, chunks[1::2])
    return "".join(chunks)
