"""Compute an element's style, and whether its text is certainly hidden. Uncertain cases count as visible."""

from math import inf

from msgspec import Struct
from msgspec.structs import astuple, replace

from spamfilter.mail.html.css_properties import (
    BODY_COLOR,
    EFFECT_PROPERTIES,
    INHERIT,
    OFFSET_PROPERTIES,
    PADDING_PROPERTIES,
    SPACING_PROPERTIES,
    ZERO,
    Color,
    Length,
    Properties,
)

MIN_FONT_PIXELS = 3.0
MIN_CONTRAST = 0.15  # the sum of the differences in red, green and blue, each from 0 to 1
MAX_HIDDEN_OPACITY = 0.1
MIN_OFFSET_PIXELS, MAX_OFFSET_PIXELS = -900, 3000  # beyond these, text is off screen
VIEWPORT_PIXELS = 1000  # the base of percentages
DEFAULT_FONT_PIXELS = 16.0
MIN_SPACING_EMS = -0.2  # below this, `word-spacing` or `letter-spacing` cancels the width of a space

TEXT_FLOW_PROPERTIES = frozenset(["white-space", "direction", "unicode-bidi", "-svg", *SPACING_PROPERTIES])
POSITION_PROPERTIES = frozenset(["position", *OFFSET_PROPERTIES, "margin-left", "margin-top"])
RARE_PROPERTIES = frozenset(  # most elements have none of these, and skip their checks
    [*EFFECT_PROPERTIES, *"opacity position transform clip-path zoom animation overflow-x overflow-y".split()]
)
EFFECTIVE_PROPERTIES = RARE_PROPERTIES.union(  # the others, such as `width`, matter only beside one of these
    TEXT_FLOW_PROPERTIES,
    POSITION_PROPERTIES,
    "font-size color visibility text-indent background-color background-image".split(),
)


class ComputedStyle(Struct, gc=False):
    """The state that text inherits from its ancestors. Instances are shared, so only a copy is mutated."""

    font_size: float = DEFAULT_FONT_PIXELS  # infinite if unknown
    color: Color | None = Color(0, 0, 0)
    background: Color | None = Color(1, 1, 1)
    has_effects: bool = False
    is_visibility_hidden: bool = False
    is_clipped: bool = False
    left: float = 0
    top: float = 0
    indent: float = 0
    inline_margin: float = 0  # of inline ancestors; it shifts only their first line, and no block in them
    root_font_size: float = DEFAULT_FONT_PIXELS
    body_color: Color | None = None
    preserves_newlines: bool = False
    is_right_to_left: bool = False
    is_reversed: bool = False
    has_narrow_spaces: bool = False
    svg_content: str = ""  # inside <svg>: "text", or "graphics", where text is not displayed
    is_removed: bool = False  # as by `display:none`, which no descendant can override


REMOVED_STYLE = ComputedStyle(is_removed=True)


def is_on_screen(style: ComputedStyle) -> bool:
    if style.is_removed or style.is_visibility_hidden or style.is_clipped:
        return False
    left, top = style.left + style.indent + style.inline_margin, style.top
    return MIN_OFFSET_PIXELS < left < MAX_OFFSET_PIXELS and MIN_OFFSET_PIXELS < top < MAX_OFFSET_PIXELS


def is_visible(style: ComputedStyle) -> bool:
    """Check whether text in `style` is on screen, large enough, and distinct from its background."""
    if not is_on_screen(style) or style.font_size < MIN_FONT_PIXELS or style.svg_content == "graphics":
        return False
    color, background = style.color, style.background
    if color is None or style.has_effects:
        return True
    if color.alpha <= MAX_HIDDEN_OPACITY or background is None:
        return color.alpha > MAX_HIDDEN_OPACITY
    contrast = abs(color.red - background.red) + abs(color.green - background.green)
    return contrast + abs(color.blue - background.blue) >= MIN_CONTRAST


def has_spaces(style: ComputedStyle) -> bool:
    """Check whether a space in `style` is wide enough to separate words."""
    is_narrow = style.font_size < MIN_FONT_PIXELS or style.has_narrow_spaces
    return not (is_narrow or style.is_removed or style.is_clipped)


def prune_properties(properties: Properties) -> None:
    """Remove the zero margins, which most elements have, from `properties`."""
    for name in ("margin-left", "margin-top"):
        if properties.get(name) is ZERO:
            del properties[name]


def compute_style(parent: ComputedStyle, properties: Properties) -> ComputedStyle:
    """Apply an element's `properties`, which always include `display`, to a copy of `parent`."""
    display, get = properties["display"], properties.get
    if display == "none":
        return REMOVED_STYLE
    style = replace(parent)
    if (size := get("font-size", INHERIT)) is not INHERIT:
        style.font_size = _resolve_font_size(size, parent)
    if (color := get("color", INHERIT)) is BODY_COLOR:
        style.color = style.color if style.color == style.body_color else None
    elif color is not INHERIT:
        style.color = color
    if (visibility := get("visibility", INHERIT)) is not INHERIT:
        style.is_visibility_hidden = visibility in ("hidden", "collapse")
    if (indent := get("text-indent", INHERIT)) is not INHERIT and display != "inline":
        style.indent = resolve_length(indent, style.font_size)
    if style.inline_margin and not _is_inline(properties):
        style.inline_margin = 0
    if not POSITION_PROPERTIES.isdisjoint(properties):
        _apply_position(style, properties)
    if "background-color" in properties or "background-image" in properties:
        style.background = _blend_background(properties, style.background, style.font_size)
    if style.is_reversed or not TEXT_FLOW_PROPERTIES.isdisjoint(properties):
        _apply_text_flow(style, properties)
    return style if RARE_PROPERTIES.isdisjoint(properties) else _apply_rare_properties(style, properties)


def _apply_rare_properties(style: ComputedStyle, properties: Properties) -> ComputedStyle:
    if properties.get("animation", False) is not False:
        return ComputedStyle(font_size=inf, has_effects=True, root_font_size=style.root_font_size)
    is_transparent = properties.get("opacity") is not None and properties["opacity"] <= MAX_HIDDEN_OPACITY
    if (is_transparent or _has_zero_area(properties)) and properties["display"] != "contents":
        return REMOVED_STYLE
    if any(properties[name] is not False for name in properties.keys() & EFFECT_PROPERTIES):
        style.has_effects = True
    if properties.get("zoom", False) is not False or properties.get("transform", True) is None:
        style.font_size = style.font_size and inf
        style.left = style.top = style.inline_margin = 0
    style.is_clipped = style.is_clipped or _clips_all_content(properties, style.font_size)
    return style


def _apply_text_flow(style: ComputedStyle, properties: Properties) -> None:
    style.svg_content = properties.get("-svg", style.svg_content)
    if spacings := [properties[name] for name in SPACING_PROPERTIES if name in properties]:
        pixels = sum([resolve_length(spacing, style.font_size) for spacing in spacings])
        style.has_narrow_spaces = pixels < MIN_SPACING_EMS * style.font_size
    if properties.get("white-space", INHERIT) is not INHERIT:
        style.preserves_newlines = (properties["white-space"] or "").startswith("pre")
    if "direction" in properties:
        style.is_right_to_left = properties["direction"] == "rtl"
    if properties.get("unicode-bidi") in ("bidi-override", "isolate-override"):
        style.is_reversed = style.is_right_to_left
    elif properties["display"] != "inline":
        style.is_reversed = False


def _resolve_font_size(size: Length | None, parent: ComputedStyle) -> float:
    if size is None:
        return inf
    if size.unit == "px" or not size.value:
        return size.value
    pixels_per_unit = {"em": parent.font_size, "%": parent.font_size / 100, "rem": parent.root_font_size}
    return size.value * pixels_per_unit[size.unit]


def resolve_length(length: Length | None, font_size: float) -> float:
    if length is None:
        return 0
    if length.unit == "px":
        return length.value
    if length.unit == "em":
        return length.value * min(font_size, DEFAULT_FONT_PIXELS)
    return length.value * (DEFAULT_FONT_PIXELS if length.unit == "rem" else VIEWPORT_PIXELS / 100)


def _blend_background(properties: Properties, backdrop: Color | None, font_size: float) -> Color | None:
    if properties.get("background-image", False) is not False:
        return None
    if "background-color" not in properties:
        return backdrop
    fill = properties["background-color"]
    if fill is None or properties["display"] == "contents" or is_collapsed(properties, "height", font_size):
        return None  # the text may overflow the filled area
    if fill.alpha == 1 or backdrop is None:
        return fill if fill.alpha == 1 else None
    channels = zip(astuple(fill)[:3], astuple(backdrop), strict=False)
    return Color(*[front * fill.alpha + back * (1 - fill.alpha) for front, back in channels])


def _apply_position(style: ComputedStyle, properties: Properties) -> None:
    position = properties.get("position", "static")
    if position in ("absolute", "fixed", None):  # the element may be anywhere, over any background
        style.background, style.is_clipped = None, False
        if "left" in properties or "top" in properties:
            style.left = style.top = 0
    is_shifted = style.left or style.top or style.inline_margin
    if is_shifted and any(properties.get(name, 0) is None for name in OFFSET_PROPERTIES):
        style.left = style.top = style.inline_margin = 0
        return
    if "margin-left" in properties and _is_inline(properties):
        style.inline_margin += resolve_length(properties["margin-left"], style.font_size)
    elif "margin-left" in properties and _has_margins(properties):
        style.left += resolve_length(properties["margin-left"], style.font_size)
    if "margin-top" in properties and _is_block(properties):
        style.top += resolve_length(properties["margin-top"], style.font_size)
    if position in ("absolute", "fixed", "relative") and properties["display"] != "contents":
        style.left += _resolve_offset(properties, "left", "right", style.font_size)
        style.top += _resolve_offset(properties, "top", "bottom", style.font_size)


def _resolve_offset(properties: Properties, side: str, opposite_side: str, font_size: float) -> float:
    """Return the offset from `side`. One from `opposite_side` counts only if it exceeds any screen."""
    if side in properties:
        return resolve_length(properties[side], font_size)
    pixels = resolve_length(properties.get(opposite_side), font_size)
    return -pixels if abs(pixels) > MAX_OFFSET_PIXELS else 0


def _has_margins(properties: Properties) -> bool:
    return not (properties["display"] or "table-").startswith(("table-", "contents"))


def _is_block(properties: Properties) -> bool:
    """Check whether width and height certainly apply to an element with `properties`."""
    display = properties["display"] or "table"
    return "table" not in display and display != "contents" and not _is_inline(properties)


def _is_inline(properties: Properties) -> bool:
    return properties["display"] == "inline" and not is_out_of_flow(properties)


def is_out_of_flow(properties: Properties) -> bool:
    return properties.get("position") in ("absolute", "fixed") or properties.get("float") in ("left", "right")


def _has_zero_area(properties: Properties) -> bool:
    if properties.get("clip") is False and properties.get("position") in ("absolute", "fixed"):
        return True
    is_scaled_to_zero = properties.get("transform") is False and _is_block(properties)
    return is_scaled_to_zero or properties.get("clip-path") is False


def is_collapsed(properties: Properties, dimension: str, font_size: float) -> bool:
    for name in (dimension, f"max-{dimension}"):
        length = properties.get(name)
        # A percentage height has no effect unless the parent's height is set.
        if length and (dimension, length.unit) != ("height", "%") and resolve_length(length, font_size) <= 1:
            return properties.get(f"min-{dimension}", False) is False
    return False


def _clips_all_content(properties: Properties, font_size: float) -> bool:
    overflows = {properties.get("overflow-x", "visible"), properties.get("overflow-y", "visible")}
    if overflows.isdisjoint(("hidden", "auto", "scroll")) and overflows != {"clip"}:
        return False
    has_padding = any(properties.get(name, ZERO) is not ZERO for name in PADDING_PROPERTIES)
    if has_padding or not _is_block(properties):
        return False
    return is_collapsed(properties, "height", font_size) or is_collapsed(properties, "width", font_size)
