"""The output text of an HTML part, with its displayed line and paragraph breaks."""

import re

from spamfilter.mail.bidi import POP_DIRECTION, RIGHT_TO_LEFT_OVERRIDE
from spamfilter.mail.budget import WorkBudget
from spamfilter.mail.html.boxes import Box, Context
from spamfilter.mail.html.separators import GAP, LINE_BREAK, PARAGRAPH_BREAK
from spamfilter.mail.html.tokenizer import Tag, decode_references

BLANK_LINES = re.compile("\0 ?\0[\0 ]*+")


class TextBuffer:
    def __init__(self, budget: WorkBudget) -> None:
        self.budget = budget
        self.chunks: list[str] = [PARAGRAPH_BREAK]
        self._hidden_chunks: list[tuple[int, str]] = []  # each with the index of its placeholder in `chunks`

    def write_text(self, text: str, context: Context) -> bool:
        """Append `text`, and return whether it is visible."""
        if not context.is_visible:
            self._hidden_chunks.append((len(self.chunks), text))
            self.chunks.append("")
            return False
        if not context.space:
            text = "".join(text.split())
        if context.style.is_reversed:
            text = RIGHT_TO_LEFT_OVERRIDE + text + POP_DIRECTION
        elif context.style.preserves_newlines:
            text = text.replace("\n", LINE_BREAK).replace(" ", GAP)
        self.chunks.append(text)
        return True

    def write_box_start(self, box: Box, tag: Tag) -> None:
        self.chunks.append(box.separator)
        if box.before:
            self._write_generated_content(box.before, tag)

    def write_box_end(self, box: Box, tag: Tag, chunk_index: int) -> None:
        """Finish `box`, whose children start at `chunk_index`."""
        if box.after:
            self._write_generated_content(box.after, tag)
        self.chunks.append(box.cascaded.end_separator)
        if (blank_pattern := box.cascaded.blank_pattern) and not box.before:
            chunks = self.chunks[chunk_index - 1 :]  # with both separators
            self.budget.spend(2 + len(chunks) // 16 + sum(map(len, chunks)) // 64)
            if blank_pattern.fullmatch("".join(chunks)):
                self.chunks[chunk_index - 1 :] = [""] * len(chunks)

    def _write_generated_content(self, pseudo_box: Box, tag: Tag) -> None:
        items = pseudo_box.cascaded.properties["content"].split("\0")
        items[1::2] = [tag.attributes.get(name, "") for name in items[1::2]]
        self.budget.spend(4 + len(items) + sum(map(len, items)))
        self.chunks.append(pseudo_box.separator)
        self.write_text("".join(items), pseudo_box.context)
        self.chunks.append(pseudo_box.cascaded.end_separator)

    def reveal_hidden_text(self, start_index: int) -> None:
        while self._hidden_chunks and self._hidden_chunks[-1][0] >= start_index:
            index, text = self._hidden_chunks.pop()
            self.chunks[index] = text

    def get_visible_text(self) -> str:
        return format_text("".join(self.chunks))

    def get_hidden_text(self) -> str:
        return format_text(" ".join([text for _, text in self._hidden_chunks]))


def format_text(text: str) -> str:
    """Decode the character references in `text`, collapse its whitespace, and turn breaks into newlines."""
    text = BLANK_LINES.sub(PARAGRAPH_BREAK, " ".join(decode_references(text).split()))
    return text.replace(" \0", "\0").replace("\0 ", "\0").strip("\0").replace("\0", "\n")
