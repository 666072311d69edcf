"""Formatting primitives for terminal output.

`spamfilter filter` imports this module, and must load neither typer nor rich: keep their imports lazy.
"""

import math
import re
import textwrap
from collections.abc import Sequence

lazy from rich.cells import cell_len, chop_cells
lazy from typer import style

WRAP_WIDTH = 88  # terminal cells
SCREEN_WIDTH = 80  # terminal cells; the limit for explanations
ABBREVIATED_ID_LENGTH = 8
MAX_EXP_ARGUMENT = 700  # `math.exp` overflows slightly above this
UNDEFINED = "undefined"
ANSI_STYLE = re.compile(r"\x1b\[\d+m")
COLORS = frozendict(spam="red", ham="green", unsure="yellow")


def sanitize_text(text: str, max_length: int | None = None) -> str:
    """Return `text` on one line, without control characters, and truncated to `max_length`.

    >>> sanitize_text("\\x1b[2Jwin\\u202e")
    '?[2Jwin?'
    """
    if max_length is not None and len(text) > max_length:
        text = text[: max_length - 1] + "…"
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else " " if char.isspace() else "?" for char in text)


def abbreviate_id(message_id: str) -> str:
    return sanitize_text(message_id[:ABBREVIATED_ID_LENGTH])


def colorize_text(text: str, decision: str, bold: bool | None = None) -> str:
    return style(text, fg=COLORS[decision], bold=bold)


def format_number(value: float) -> str:
    """Format `value` to four significant digits, which is enough to check a product with a calculator.

    >>> format_number(0.45700), format_number(1234567.0), format_number(12.0)
    ('0.457', '1,234,567', '12')
    """
    if not math.isfinite(value):
        return UNDEFINED if math.isnan(value) else "∞"
    return f"{value:,.0f}" if 1000 <= value < 1e9 else f"{value:.4g}"


def format_odds(log_odds: float) -> str:
    """Format the exponential of `log_odds`, even if it is outside the range of a float.

    >>> format_odds(math.log(50)), format_odds(-5000)
    ('50', '3.37e-2172')
    """
    if abs(log_odds) < MAX_EXP_ARGUMENT or not math.isfinite(log_odds):
        return format_number(math.exp(log_odds))
    exponent, fraction = divmod(log_odds / math.log(10), 1)
    return f"{10**fraction:.4g}e{exponent:+.0f}"


def format_percent(probability: float, decimals: int = 2) -> str:
    """Format `probability` without rounding it to 0% or 100%."""
    if math.isnan(probability):
        return UNDEFINED
    step = 10 ** -(decimals + 2)
    if probability > 1 - step:
        return f">{1 - step:.{decimals}%}"
    return f"<{step:.{decimals}%}" if probability < step else f"{probability:.{decimals}%}"


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_heading(*cells: str) -> list[str]:
    return [style(cell, bold=True) if cell else "" for cell in cells]


def format_table(rows: Sequence[Sequence[str]], alignments: str) -> list[str]:
    """Format `rows` as lines, with "<" or ">" in `alignments` for each column. No cell is cut or wrapped."""
    column_widths = [max(map(measure_width, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(pad_text, row, column_widths, alignments, strict=True)).rstrip() for row in rows]


def pad_text(text: str, width: int, alignment: str = "<") -> str:
    padding = " " * (width - measure_width(text))
    return text + padding if alignment == "<" else padding + text


def measure_width(text: str) -> int:
    """Return the number of terminal cells that `text` occupies."""
    return cell_len(ANSI_STYLE.sub("", text))


def wrap_text(text: str, width: int = WRAP_WIDTH) -> str:
    """Wrap each line of `text` to `width`, breaking only at spaces."""
    wrapper = textwrap.TextWrapper(width, break_long_words=False, break_on_hyphens=False)
    return "\n".join(map(wrapper.fill, text.split("\n")))


def fit_text(text: str, width: int, max_lines: int | None = None) -> list[str]:
    """Wrap sanitized `text` to at most `max_lines` lines of `width` cells, breaking words if necessary.

    >>> fit_text("one two three four", 9, max_lines=2), fit_text("你好世界", 5)
    (['one two', 'three…'], ['你好', '世界'])
    """
    lines: list[str] = []
    remainder = text.strip()
    while measure_width(remainder) > width:
        is_last_line = len(lines) + 1 == max_lines
        max_length = max(len(chop_cells(remainder, width - is_last_line)[0]), 1)
        space_index = remainder.rfind(" ", max_length // 2, max_length + 1)
        end = space_index if space_index > 0 else max_length
        if is_last_line:
            return [*lines, remainder[:end] + "…"]
        lines.append(remainder[:end])
        remainder = remainder[end:].lstrip()
    return [*lines, remainder]


def join_names(names: Sequence[str]) -> str:
    """Join `names` as an English list.

    >>> join_names(["a"]), join_names(["a", "b", "c"])
    ('a', 'a, b and c')
    """
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
