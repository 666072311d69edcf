"""Extract the visible text, images and links of an HTML part."""

import re
from collections.abc import Iterator
from contextlib import suppress

from spamfilter.mail.bidi import POP_DIRECTION, RIGHT_TO_LEFT_OVERRIDE
from spamfilter.mail.budget import BudgetExceededError, WorkBudget
from spamfilter.mail.content import VisibleContent
from spamfilter.mail.html import tokenizer
from spamfilter.mail.html.boxes import Box, BoxBuilder
from spamfilter.mail.html.computed_style import is_on_screen
from spamfilter.mail.html.default_styles import TRACKING_PIXEL_SIZE
from spamfilter.mail.html.open_elements import OpenElementStack
from spamfilter.mail.html.separators import LINE_BREAK, PARAGRAPH_BREAK
from spamfilter.mail.html.stylesheet import load_stylesheet
from spamfilter.mail.html.text_buffer import TextBuffer, format_text
from spamfilter.mail.html.tokenizer import Tag

STEPS_PER_DOCUMENT = 100
STEPS_PER_DISTINCT_TAG = 5
STANDARDS_MODE_DOCTYPE = re.compile(  # without one, browsers use quirks mode
    r"\s*+(?:<(?:\?|!--)[^>]*+>\s*+)*+<!doctype\s++html\s*+(?:>|[^>]*?(?:xhtml|\.dtd))", re.I
)
DOCUMENT_LEVEL_ELEMENTS = frozenset(["style", "html", "body"])
CODE_ELEMENTS = ("style", "script", "template", "iframe", "noembed", "noframes")
BUTTON_TYPES = ("submit", "button", "reset")


def extract_visible_content(html: str, budget: WorkBudget) -> VisibleContent:
    """Return what a browser displays for `html`. Text past the end of `budget` counts as visible."""
    return HtmlExtractor(budget).extract_content(html.replace(LINE_BREAK, ""))


class HtmlExtractor:
    def __init__(self, budget: WorkBudget) -> None:
        self.budget = budget
        self.buffer = TextBuffer(budget)
        self.base_url: str | None = None
        self.form_action: str | None = None
        self.links: dict[str | None, None] = {}  # an ordered set
        self.alt_texts: dict[str, None] = {}  # an ordered set; "" is an image without alt text

    def extract_content(self, html: str) -> VisibleContent:
        max_tags = self.budget.remaining_steps // 2 + 1  # reserves the other half for styles
        tokens, texts = tokenizer.tokenize_html(html, max_tags)
        text_count = self._process_tokens(tokens, texts, not STANDARDS_MODE_DOCTYPE.match(html))
        if text_count < len(texts):
            self.budget.is_exceeded = True
            remainder = zip(texts[text_count:], [*tokens[text_count:], ""], strict=True)
            self.buffer.chunks.append(tokenizer.strip_tags("".join(map("".join, remainder))))
        text = self.buffer.get_visible_text().replace(POP_DIRECTION + RIGHT_TO_LEFT_OVERRIDE, "")
        links = [tokenizer.decode_references(link) for link in self.links if link]
        alt_text = format_text(PARAGRAPH_BREAK.join(self.alt_texts)) if any(self.alt_texts) else ""
        base_url = tokenizer.decode_references(self.base_url or "")
        content = VisibleContent(text, links, bool(self.alt_texts), alt_text, base_url=base_url)
        return content if content.has_words else content._replace(hidden_text=self.buffer.get_hidden_text())

    def _process_tokens(self, tokens: list[str], texts: list[str], is_quirks_mode: bool) -> int:
        """Return the number of `texts` that were processed within the budget."""
        chunks, text_count = self.buffer.chunks, 0
        with suppress(BudgetExceededError):
            tags = [tokenizer.NULL_TAG, *self._parse_tags(tokens)]  # tags[i] precedes texts[i]
            stack = self._open_body(tags, is_quirks_mode)
            if tokenizer.TOKEN.search(texts[len(tags) - 1]):  # the last text is the untokenized remainder
                tags.pop()
            for tag, text in zip(tags, texts, strict=False):
                if tag.is_end:
                    stack.handle_end_tag(tag.name)
                elif tag.name:
                    box = stack.handle_start_tag(tag)
                    if box and box.has_content:
                        self._handle_element_content(tag, box, stack)
                # Most texts are whitespace after a paragraph break, which has no effect.
                if text and not (chunks[-1] is PARAGRAPH_BREAK and text.isspace()):
                    self._handle_text(text, stack)
                text_count += 1
            stack.close_document()
        return text_count

    def _parse_tags(self, tokens: list[str]) -> Iterator[Tag]:
        """Parse the `tokens` that fit in the budget. Each costs one step, and more on first occurrence."""
        self.budget.spend(STEPS_PER_DOCUMENT + len(tokens))
        max_count = self.budget.remaining_steps // (2 * STEPS_PER_DISTINCT_TAG)
        distinct_count = len(set(tokens))
        self.budget.spend(STEPS_PER_DISTINCT_TAG * min(distinct_count, max_count))
        return map(
            tokenizer.TAG_CACHE.__getitem__, tokens if distinct_count <= max_count else tokens[:max_count]
        )

    def _open_body(self, tags: list[Tag], is_quirks_mode: bool) -> OpenElementStack:
        """Apply <style> and the attributes of <html> and <body>, regardless of their position in `tags`."""
        tags = [tag for tag in tags if tag.name in DOCUMENT_LEVEL_ELEMENTS and not tag.is_end]
        attributes: dict[str, dict[str, str]] = {"html": {}, "body": {}}
        for tag in reversed(tags):
            if tag.name in attributes:
                attributes[tag.name].update(tag.attributes)
        html, body = (tokenizer.build_start_tag(*element) for element in attributes.items())
        stylesheet = load_stylesheet(
            [tag for tag in tags if tag.name == "style"], is_quirks_mode, self.budget
        )
        builder = BoxBuilder(stylesheet, body.attributes.get("link", "#00f"), self.budget)
        box = builder.build_body_box(html, body)
        if box.cascaded.has_image and is_on_screen(box.context.style):
            self.alt_texts[""] = None
        return OpenElementStack(body, box, builder, self.buffer, self.budget)

    def _handle_text(self, text: str, stack: OpenElementStack) -> None:
        context = stack.top.context
        if text.isspace() and not (context.style.preserves_newlines and context.is_visible):
            if context.space:
                self.buffer.chunks.append(" ")
            return
        if stack.pending_formatting:
            stack.reopen_formatting()
        if self.buffer.write_text(text, stack.top.context) and stack.top.link:
            self._add_enclosing_link(stack)

    def _add_enclosing_link(self, stack: OpenElementStack) -> None:
        if link := stack.top.link:
            self.links[link.attributes.get("href") or link.attributes.get("xlink:href")] = None

    def _handle_element_content(self, tag: Tag, box: Box, stack: OpenElementStack) -> None:
        """Record what `tag` itself displays or links to."""
        name, attributes = tag.name, tag.attributes
        if tag.raw_text is not None:
            self._handle_raw_text(name, tag.raw_text, box, stack)
        elif name == "base" and self.base_url is None:
            self.base_url = attributes.get("href")
        elif name == "form":
            self.form_action = attributes.get("action")
        elif name == "area":
            self.links[attributes.get("href")] = None
            self.alt_texts[attributes.get("alt", "")] = None
        elif name in ("input", "button"):
            self._handle_control(tag, box)
        if not is_on_screen(box.context.style):
            return
        if name in ("img", "image"):
            self._add_enclosing_link(stack)
            self.links[attributes.get("src")] = None
            width, height = attributes.get("width", ""), attributes.get("height", "")
            if not (TRACKING_PIXEL_SIZE.match(width) or TRACKING_PIXEL_SIZE.match(height)):
                self.alt_texts[attributes.get("alt", "")] = None
        elif box.cascaded.has_image:
            self.alt_texts[""] = None
        is_shape = box.context.style.svg_content and name != "a"
        if is_shape or box.before or box.after:
            self._add_enclosing_link(stack)

    def _handle_raw_text(self, name: str, raw_text: str, box: Box, stack: OpenElementStack) -> None:
        if name == "#cdata":  # a comment, except in SVG
            if stack.is_foreign():
                self.buffer.write_text(raw_text.replace("&", "&amp;"), box.context)
        elif stack.is_foreign() and "<" in tokenizer.CDATA.sub("", raw_text):  # SVG has no raw text elements
            self.buffer.chunks.append(tokenizer.strip_tags(raw_text))
        elif box.context.is_visible or name not in CODE_ELEMENTS:
            self.buffer.write_text(raw_text, box.context)

    def _handle_control(self, tag: Tag, box: Box) -> None:
        control_type = tag.attributes.get("type", "").lower()
        if tag.name == "input" and control_type in BUTTON_TYPES:
            self.buffer.write_text(tag.attributes.get("value", ""), box.context)
        if control_type != "hidden" and is_on_screen(box.context.style):
            self.links[tag.attributes.get("formaction", self.form_action)] = None
