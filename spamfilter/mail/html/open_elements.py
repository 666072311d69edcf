"""The stack of open elements, with the HTML standard's rules for omitted and misnested tags.

A parser that builds the standard's tree needs quadratic time and memory for some documents. This one builds
no tree. Each element has a mask of the names in scope, so most tags need no search, and searches are charged.
"""

from collections.abc import Collection

from msgspec import Struct
from msgspec.structs import replace

from spamfilter.mail.budget import WorkBudget
from spamfilter.mail.html import element_types as types
from spamfilter.mail.html.boxes import Box, BoxBuilder, Context
from spamfilter.mail.html.element_types import FORMATTING, HEADINGS, NAME_BITS, SCOPE_BOUNDARIES, SPECIAL
from spamfilter.mail.html.text_buffer import TextBuffer
from spamfilter.mail.html.tokenizer import Tag, build_start_tag

MAX_PENDING_FORMATTING = 6
SEARCHED_ELEMENTS_PER_STEP = 8
FOREIGN_MASK = types.build_mask(types.FOREIGN)
TBODY, TR = build_start_tag("tbody", {}), build_start_tag("tr", {})


class OpenElement(Struct, gc=False):
    name: str
    tag: Tag
    box: Box
    context: Context  # of its content; differs from `box.context` under foster parenting
    open_mask: int  # the names of this element and of its ancestors in scope
    link: Tag | None  # the nearest <a>
    chunk_index: int  # where its content starts in the text buffer
    outer_formatting: tuple[Tag, ...] = ()  # the `pending_formatting` to restore when it closes


def _is_empty_form(tag: Tag, parent: OpenElement) -> bool:
    return tag.name == "form" and parent.name in types.FOSTER_PARENTING


class OpenElementStack:
    def __init__(
        self, body: Tag, box: Box, builder: BoxBuilder, buffer: TextBuffer, budget: WorkBudget
    ) -> None:
        self.builder, self.buffer, self.budget = builder, buffer, budget
        self.chunks = buffer.chunks
        buffer.write_box_start(box, body)
        self.top = OpenElement("/", body, box, box.context, 0, None, len(self.chunks))
        self.elements = [self.top]
        # A formatting element that a block's end closed is reopened after it, but only in the same scope.
        self.pending_formatting: tuple[Tag, ...] = ()

    def is_foreign(self) -> bool:
        return bool(self.top.open_mask & FOREIGN_MASK)

    def handle_start_tag(self, tag: Tag) -> Box | None:
        """Return the box of the element that `tag` starts, or None if `tag` is ignored."""
        top, type = self.top, tag.type
        is_misplaced = type.usual_parent is not None and type.usual_parent != top.name
        if is_misplaced or top.open_mask & type.conflict_mask or self.pending_formatting:
            if not self._prepare_parent(tag.name):
                return None
            top = self.top
        box = self.builder.get_box(top.box.context if type.is_table_part else top.context, tag)
        if box.separator and (top.context.style.indent or top.context.style.inline_margin):
            self._end_first_line()
        if not box.is_plain:
            self.buffer.write_box_start(box, tag)
        elif box.separator:
            self.chunks.append(box.separator)
        if not type.is_childless:
            self._push_element(tag, box)
            if (tag.is_self_closing and self.is_foreign()) or (is_misplaced and _is_empty_form(tag, top)):
                self._pop_element()
        return box

    def handle_end_tag(self, name: str) -> None:
        if name == self.top.name and not self.pending_formatting:
            self._pop_element()
        elif name in FORMATTING:
            self._close_formatting(name)
        elif name in types.TABLE_PARTS or name == "table":
            self._close_innermost([name], ["table"])
        elif self._close_innermost(
            HEADINGS if name in HEADINGS else [name], SCOPE_BOUNDARIES if name in SPECIAL else SPECIAL
        ):
            return
        elif name in ("p", "br"):  # without a start tag, these create an empty element
            self.handle_start_tag(build_start_tag(name, {}))
            if name == "p":
                self._pop_element()

    def close_document(self) -> None:
        """Write what follows the content of the elements that are still open."""
        for element in reversed(self.elements):
            if element.box.after:
                self.buffer.write_box_end(element.box, element.tag, element.chunk_index)

    def reopen_formatting(self) -> None:
        """Reopen `pending_formatting`, as is required before text or an inline element."""
        self.budget.spend(2 * len(self.pending_formatting))
        for tag in self.pending_formatting:
            self._open_implied_element(tag, self.top.context)
        self.pending_formatting = ()

    def _end_first_line(self) -> None:
        """Clear `indent` and `inline_margin`, which affect only the first line. Any block or <br> ends it."""
        for element in reversed(self.elements):
            if not (element.context.style.indent or element.context.style.inline_margin):
                break
            style = replace(element.context.style, indent=0, inline_margin=0)
            element.context = self.builder.get_context(style, element.context.active_mask)

    def _prepare_parent(self, name: str) -> bool:
        """Close the elements that cannot contain `name`. Return False if its tag must be ignored."""
        if name in types.TABLE_PARTS:
            return self._prepare_table_part_parent(name)
        while name in types.CLOSES_FOREIGN and self._close_innermost(types.FOREIGN):
            pass
        if name in types.IGNORED or (name == "form" and self.top.open_mask & NAME_BITS["form"]):
            return False
        if name == "table":
            self._close_innermost([name], SCOPE_BOUNDARIES)
        elif name in types.LIST_ITEMS:
            self._close_innermost(types.LIST_ITEMS[name], types.LISTS)
        elif name in types.NON_NESTING:
            self.handle_end_tag(name)
        if name in types.CLOSES_PARAGRAPH or (name == "table" and not self.builder.is_quirks_mode):
            self._close_innermost(["p"], ["button"])
        if name in HEADINGS and self.top.name in HEADINGS:
            self._pop_element()
        if self.pending_formatting and name not in SPECIAL and name not in types.RAW_TEXT:
            self.reopen_formatting()
        return True

    def _prepare_table_part_parent(self, name: str) -> bool:
        if not (table_depth := self._find_innermost(["table"])):
            return False
        implied_tags = (TBODY, TR) if name in ("td", "th") else (TBODY,) if name == "tr" else ()
        parent_depth = table_depth
        while parent_depth - table_depth < len(implied_tags) and parent_depth + 1 < len(self.elements):
            if self.elements[parent_depth + 1].name not in types.FOSTER_PARENTING:
                break
            parent_depth += 1
        self._close_elements(parent_depth + 1)
        for tag in implied_tags[parent_depth - table_depth :]:
            self._open_implied_element(tag, self.top.box.context)
        return True

    def _find_innermost(self, names: Collection[str], barriers: Collection[str] = ()) -> int:
        """Return the depth of the innermost of `names` in scope, or 0 if it is outside one of `barriers`."""
        for name in names:
            if self.top.open_mask & NAME_BITS.get(name, NAME_BITS[""]):
                break
        else:
            return 0
        depth = len(self.elements) - 1
        while depth and (name := self.elements[depth].name) not in names and name not in barriers:
            depth -= 1
        self.budget.spend((len(self.elements) - depth + 3) // SEARCHED_ELEMENTS_PER_STEP)
        return depth if self.elements[depth].name in names else 0

    def _close_innermost(self, names: Collection[str], barriers: Collection[str] = ()) -> bool:
        if depth := self._find_innermost(names, barriers):
            self._close_elements(depth)
        return bool(depth)

    def _close_formatting(self, name: str) -> None:
        pending = self.pending_formatting
        if pending and (indexes := [index for index, tag in enumerate(pending) if tag.name == name]):
            self.pending_formatting = pending[: indexes[-1]] + pending[indexes[-1] + 1 :]
        elif depth := self._find_innermost([name]):
            while len(self.elements) > depth + 1 and self.top.name not in SPECIAL:
                self._close_elements(len(self.elements) - 1)
            if depth == len(self.elements) - 1:
                self._pop_element()
            else:
                self._reparent_blocks(depth)

    def _reparent_blocks(self, depth: int) -> None:
        """Run the adoption agency algorithm: in `<b><p>one</b>two`, <p> leaves <b> and contains a copy."""
        self.budget.spend(3 * (len(self.elements) - depth))
        formatting, *descendants = self.elements[depth:]
        del self.elements[depth:]
        self.top = self.elements[-1]
        for element in descendants:
            if element.name in SPECIAL or element.name in FORMATTING:
                box = self.builder.get_box(self.top.context, element.tag)
                self._push_element(element.tag, box)
                self.top.chunk_index = element.chunk_index
                was_hidden = not element.box.context.is_visible
                if was_hidden and self.builder.get_box(box.context, formatting.tag).context.is_visible:
                    self.buffer.reveal_hidden_text(element.chunk_index)

    def _open_implied_element(self, tag: Tag, parent: Context) -> None:
        box = self.builder.get_box(parent, tag)
        if not box.is_plain:
            self.buffer.write_box_start(box, tag)
        self._push_element(tag, box)

    def _push_element(self, tag: Tag, box: Box) -> None:
        name, type, top = tag.name, tag.type, self.top
        context = top.context if type.is_foster_parenting else box.context
        open_mask = top.open_mask & type.scope_mask | type.bit
        link = tag if name == "a" else top.link
        self.top = top = OpenElement(name, tag, box, context, open_mask, link, len(self.chunks))
        self.elements.append(top)
        if self.pending_formatting and name in types.FORMATTING_SCOPES:
            top.outer_formatting, self.pending_formatting = self.pending_formatting, ()

    def _pop_element(self) -> None:
        element = self.elements.pop()
        self.top, box = self.elements[-1], element.box
        if (self.pending_formatting or element.outer_formatting) and element.name in types.FORMATTING_SCOPES:
            self.pending_formatting = element.outer_formatting
        if not box.is_plain:
            self.buffer.write_box_end(box, element.tag, element.chunk_index)
        elif box.separator:
            self.chunks.append(box.separator)

    def _close_elements(self, depth: int) -> None:
        """Close the element at `depth` and all its descendants."""
        while len(self.elements) > depth:
            tag = self.top.tag
            self._pop_element()
            if tag.name in FORMATTING and len(self.pending_formatting) < MAX_PENDING_FORMATTING:
                self.pending_formatting = (tag, *self.pending_formatting)
