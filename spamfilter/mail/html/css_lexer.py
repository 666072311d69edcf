"""Simplify CSS so that it can be split at any `;`, `{` or `}`.

Comments are removed, URLs emptied, strings hex-encoded, and escapes resolved. tinycss2 is the reference, but
is slower than all other parsing together, so it gets only CSS that the regular expressions cannot validate.
"""

import re
import string
from collections.abc import Iterator
from typing import Any

lazy import tinycss2

ALPHANUMERIC_BYTES = (string.ascii_letters + string.digits).encode()
LONG_NUMBER = re.compile(r"(?<!\d)(\d{300})\d++")  # int() limits the number of digits
SPECIAL_CHARACTER = re.compile(r"""[{}()\[\]"'/\\]""")
OPAQUE_TOKEN = re.compile(  # a comment, URL or string
    r"""/(?<![^\s;:{}]/)\*(?:[^*]++|\*(?!/))*+(?:\*/)?|\((?<=\b[uU][rR][lL]\()[^"'()\\]*+\)"""
    + "".join(rf"|{quote}(?:[^{quote}\\\n\r\f]++|\\[^\n\r\f])*+{quote}" for quote in "\"'")
    + r"""|(?P<unclosed>["'](?s:.*+))"""  # else each later quote would rescan the rest, in quadratic time
)
ENCODED_STRING = re.compile("\0([0-9a-f]*+)\0")  # no input can imitate it, since HTML has no NUL
PLACEHOLDERS = {"/": " ", "(": "()"}  # by the first character of an opaque token
TEXT = r"""(?:[^;{}()\[\]"'/]++|/(?!\*))"""
BRACKETED = rf"\((?:{TEXT}|\[{TEXT}*+\]|\((?:{TEXT}|\({TEXT}*+\))*+\))*+\)|\[{TEXT}*+\]"
SIMPLE_STYLESHEET = re.compile(rf"""(?:[^()\[\]"'/]++|/(?!\*)|{BRACKETED})*+""")
SIMPLE_DECLARATIONS = re.compile(rf"""(?:[^{{}}()\[\]"'/]++|/(?!\*)|{BRACKETED})*+""")
PUNCTUATION = re.compile(r"[!-,./:-@\[-^`{-~]")
TO_FULL_WIDTH = {code: code + 0xFEE0 for code in range(128) if PUNCTUATION.match(chr(code))}


def estimate_lexing_steps(css: str) -> int:
    """Bound the cost of `css`. Each token needs punctuation or a space, so base64 data is cheap."""
    data = css.encode(errors="replace")
    return 4 * len(data.translate(None, ALPHANUMERIC_BYTES)) + len(data) // 8


def escape_identifier(text: str) -> str:
    """Make the punctuation in `text` full-width, so that it cannot end the identifier."""
    return text.translate(TO_FULL_WIDTH) if PUNCTUATION.search(text) else text


def simplify_css(css: str, is_stylesheet: bool) -> str:
    if not SPECIAL_CHARACTER.search(css):
        return css
    simplified = OPAQUE_TOKEN.sub(_replace_opaque_token, css)
    grammar = SIMPLE_STYLESHEET if is_stylesheet else SIMPLE_DECLARATIONS
    if "\\" not in simplified and grammar.fullmatch(simplified):
        return simplified
    return simplify_with_tinycss2(css, is_stylesheet)


def _replace_opaque_token(match: re.Match[str]) -> str:
    return match["unclosed"] or PLACEHOLDERS.get(match[0][0]) or _encode_string(match[0])


def _encode_string(source: str) -> str:
    return f"\0{source.encode(errors='replace').hex()}\0"


def decode_string(hex_digits: str) -> str:
    """Return the value of the string whose `ENCODED_STRING` has `hex_digits`."""
    return tinycss2.parse_component_value_list(bytes.fromhex(hex_digits).decode())[0].value


def simplify_with_tinycss2(css: str, is_stylesheet: bool) -> str:
    tokens = iter(tinycss2.parse_component_value_list(LONG_NUMBER.sub(r"\1", css)))
    chunks = []
    # Per open block: its remaining tokens, its closing bracket, and whether `;` and braces delimit in it.
    blocks: list[tuple[Iterator[Any], str, bool]] = [(tokens, "", True)]
    while blocks:
        tokens, closing, has_delimiters = blocks[-1]
        if (token := next(tokens, None)) is None:
            chunks.append(closing)
            blocks.pop()
        elif token.type == "function":
            chunks.append(f"{escape_identifier(token.name)}(")
            blocks.append((iter(token.arguments), ")", False))
        elif token.type in ("() block", "[] block", "{} block"):
            has_rules = has_delimiters and is_stylesheet and token.type == "{} block"
            opening, closing = "{}" if has_rules else "[]" if token.type == "[] block" else "()"
            chunks.append(opening)
            blocks.append((iter(token.content), closing, has_rules))
        else:
            text = _serialize_token(token)
            chunks.append(text if has_delimiters else text.replace(";", ","))
    return "".join(chunks)


def _serialize_token(token: Any) -> str:
    match token.type:
        case "ident" | "hash" | "at-keyword":
            return {"hash": "#", "at-keyword": "@"}.get(token.type, "") + escape_identifier(token.value)
        case "dimension":
            return token.representation + escape_identifier(token.unit)
        case "url":
            return "url()"
        case "string":
            return _encode_string(token.representation)
        case "comment":
            return ""
        case "error":
            return "" if token.kind.startswith("eof") else "?"
    return token.serialize()
