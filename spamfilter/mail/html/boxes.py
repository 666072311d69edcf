"""Build the box of each element from its tag, its parent's context and the stylesheet.

Most elements change nothing that affects visibility, so a document has few distinct contexts. A box is built
once for each context and `Tag.box_key`.
"""

from msgspec import Struct
from msgspec.structs import astuple, replace

from spamfilter.mail.budget import WorkBudget
from spamfilter.mail.html import computed_style
from spamfilter.mail.html.cascade import CASCADE_CACHE, CascadedStyle, DocumentSettings
from spamfilter.mail.html.computed_style import ComputedStyle, compute_style
from spamfilter.mail.html.css_lexer import estimate_lexing_steps
from spamfilter.mail.html.element_types import RAW_TEXT
from spamfilter.mail.html.stylesheet import MatchedRules, Stylesheet
from spamfilter.mail.html.tokenizer import Tag, build_start_tag

STEPS_PER_BOX = 15
STEPS_PER_RULE = 4
REMOVED = CascadedStyle({}, False, "", "", None, False)
CONTENT_ELEMENTS = RAW_TEXT.union("area base button form image img input #cdata".split())
PSEUDO_ELEMENTS = (build_start_tag("::before", {}), build_start_tag("::after", {}))


class Context(Struct, gc=False):
    """The state that an element passes to its content."""

    style: ComputedStyle
    active_mask: int  # see `Stylesheet.match_element`
    index: int
    is_visible: bool
    space: str  # what whitespace is displayed as


class Box(Struct, gc=False):
    context: Context
    cascaded: CascadedStyle
    separator: str  # a copy of `cascaded.start_separator`, which each tag reads
    has_content: bool  # it may display something besides its children
    is_plain: bool  # it writes only `separator`, at both ends
    before: Box | None = None
    after: Box | None = None


class BoxBuilder:
    """The builder for one document. It charges for hits in shared caches, so no document affects another."""

    def __init__(self, stylesheet: Stylesheet, link_color: str, budget: WorkBudget) -> None:
        self.stylesheet, self.budget = stylesheet, budget
        self.is_quirks_mode = stylesheet.is_quirks_mode
        self.settings = DocumentSettings(self.is_quirks_mode, link_color[:30])
        self._rules_by_mask: dict[int, MatchedRules] = {0: ()}
        self._charged_styles = {""}
        self._contexts: dict[tuple[object, int], Context] = {}
        self._boxes: list[dict[object, Box]] = []  # by `Context.index`, then by `Tag.box_key`

    def build_body_box(self, html: Tag, body: Tag) -> Box:
        """Build the box of `body`. The overflow of `html` and `body` is the viewport's, so neither clips."""
        root = self.get_box(self.get_context(ComputedStyle(), 0), html).context
        style = replace(root.style, root_font_size=root.style.font_size, is_clipped=False)
        box = self.get_box(self.get_context(style, root.active_mask), body)
        style = replace(box.context.style, body_color=box.context.style.color, is_clipped=False)
        return replace(box, context=self.get_context(style, box.context.active_mask))

    def get_context(self, style: ComputedStyle, active_mask: int) -> Context:
        key = (astuple(style), active_mask)
        if (context := self._contexts.get(key)) is None:
            is_visible, space = computed_style.is_visible(style), " " * computed_style.has_spaces(style)
            context = self._contexts[key] = Context(style, active_mask, len(self._boxes), is_visible, space)
            self._boxes.append({})
        return context

    def get_box(self, parent: Context, tag: Tag) -> Box:
        boxes = self._boxes[parent.index]
        if (box := boxes.get(tag.box_key)) is None:
            box = boxes[tag.box_key] = self._build_box(parent, tag)
        return box

    def _build_box(self, parent: Context, tag: Tag) -> Box:
        style, stylesheet, has_content = parent.style, self.stylesheet, tag.name in CONTENT_ELEMENTS
        if style.is_removed:
            return Box(parent, REMOVED, "", has_content, True)
        rule_mask, active_mask = (
            stylesheet.match_element(parent.active_mask, tag) if stylesheet.rules else (0, 0)
        )
        if (rules := self._rules_by_mask.get(rule_mask)) is None:
            rules = self._rules_by_mask[rule_mask] = stylesheet.get_rules(rule_mask, self.budget)
        step_count = (
            STEPS_PER_BOX + STEPS_PER_RULE * len(rules) + stylesheet.steps_per_element + tag.step_count
        )
        if (inline_css := tag.style_key[1]) not in self._charged_styles:
            self._charged_styles.add(inline_css)
            step_count += estimate_lexing_steps(inline_css)
        self.budget.spend(step_count)
        cascaded = CASCADE_CACHE[tag.style_key, rules, self.settings, style.svg_content != ""]
        if cascaded.can_hide or style.is_reversed or style.inline_margin:
            style = compute_style(style, cascaded.properties)
        is_unchanged = active_mask == parent.active_mask and style == parent.style
        context = parent if is_unchanged else self.get_context(style, active_mask)
        if style.is_removed:
            return Box(context, REMOVED, "", has_content, True)
        has_content = has_content or cascaded.has_image or style.svg_content != ""
        is_plain = cascaded.start_separator == cascaded.end_separator and not cascaded.blank_pattern
        box = Box(context, cascaded, cascaded.start_separator, has_content, is_plain)
        if active_mask & stylesheet.pseudo_element_mask and not tag.type.is_childless:
            box.before, box.after = [
                self._get_pseudo_box(context, pseudo_tag) for pseudo_tag in PSEUDO_ELEMENTS
            ]
            if box.before or box.after:
                box.is_plain, box.has_content = False, True
        return box

    def _get_pseudo_box(self, parent: Context, tag: Tag) -> Box | None:
        box = self.get_box(parent, tag)
        return box if box.cascaded.properties.get("content") and box.context.is_visible else None
