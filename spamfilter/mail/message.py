"""A flat view of a message: its headers, and the parts of its body that a mail client displays."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from spamfilter.mail.bidi import reorder_bidi_text
from spamfilter.mail.budget import BudgetExceededError, WorkBudget
from spamfilter.mail.content import VisibleContent, join_contents
from spamfilter.mail.embedded_formats import extract_calendar_text, extract_rtf_text
from spamfilter.mail.encoding import decode_header
from spamfilter.mail.fingerprint import hash_entity
from spamfilter.mail.headers import MAX_HEADER_BYTES, split_message
from spamfilter.mail.links import resolve_links, unwrap_text_links
from spamfilter.mail.media_types import CALENDAR, GENERIC_TYPES, HTML, MESSAGE, PLAIN, RTF, SVG, TNEF_RTF
from spamfilter.mail.mime import MimeParser, MimePart
from spamfilter.mail.spam_tags import strip_spam_tags
lazy from spamfilter.mail.html.text_extraction import extract_visible_content

INLINE_TYPES = (HTML, PLAIN, TNEF_RTF, b"text/enriched", b"message/delivery-status", CALENDAR)  # best first
FLOWED_SOFT_BREAK = re.compile(r" (?<!^-- )\n(?:>++ ?| )?", re.M)
MAX_LISTED_ATTACHMENTS = 100
# Alt text is not displayed, so it could be padding. It counts only if the body has almost no words, and only
# if it is as short as real alt text.
MAX_IMAGE_ONLY_BODY_WORDS = 2
MAX_ALT_TEXT_WORDS = 30
WORD = re.compile(r"[^\W_]{1,20}")
MAX_NOTE_WORDS = 40  # beside a longer body, an invitation is a copy of it, or padding
TOO_COMPLEX_WARNING = "the message is too complex to be read in full"
ONLY_HIDDEN_WARNING = "all its words are hidden from its reader"


class ParsedMessage(NamedTuple):
    root: MimePart
    id: str
    codec: str  # of the first declared charset
    text: str
    hidden_text: str  # set only if images or attachments are displayed, and no words
    links: list[str]  # resolved to their destinations
    attachments: list[str]  # the media type and filename of each attached file or message
    warning: str | None  # why `text` may differ from what a mail client displays

    def get_header(self, name: bytes) -> str:
        text = " ".join(self.decode_header(self.root.headers.get(name, b"")).split())
        return strip_spam_tags(text) if name == b"subject" else text

    def decode_header(self, value: bytes) -> str:
        return reorder_bidi_text(decode_header(value[:MAX_HEADER_BYTES], self.codec))


def parse_message(raw: bytes) -> ParsedMessage:
    entity, budget = split_message(raw), WorkBudget(len(raw))
    root = MimeParser(budget).parse_part(entity)
    message_id, codec = hash_entity(entity), root.find_declared_codec()
    if root.media_type == PLAIN and not root.children and _is_inline(root):  # the most common case
        text, links = unwrap_text_links(reorder_bidi_text(_decode_plain_text(root, codec)), budget)
        warning = TOO_COMPLEX_WARNING if budget.is_exceeded else None
        return ParsedMessage(root, message_id, codec, text, "", links, [], warning)
    attachments = [
        f"{part.declared_type.decode()} {part.get_filename(codec)}"
        for part in islice(_iter_attachments(root), MAX_LISTED_ATTACHMENTS)
    ]
    extractor = BodyExtractor(codec, budget)
    content = extractor.extract_body(root)
    text, hidden_text, warning = content.text, "", None
    if not content.has_words and (content.has_images or attachments):
        hidden_text = extractor.extract_all_text(root)
    elif not content.has_words:
        text = extractor.extract_all_text(root)
        warning = ONLY_HIDDEN_WARNING if VisibleContent(text).has_words else None
    if budget.is_exceeded:
        warning = TOO_COMPLEX_WARNING
    return ParsedMessage(root, message_id, codec, text, hidden_text, [*content.links], attachments, warning)


def unwrap_spam_report(message: ParsedMessage) -> ParsedMessage:
    """Return the attached original, under the id of `message`, if `message` is a SpamAssassin report.

    Use it only for presumed labels. A spammer can attach a harmless "original", so classification uses the
    displayed text, and a correction must apply to that text.
    """
    if not message.root.children:
        return message
    originals = (part for part in message.root.children if part.parameters.get(b"x-spam-type") == b"original")
    raw = next(map(MimePart.decode_body, originals), None)
    return parse_message(raw)._replace(id=message.id) if raw else message


class BodyExtractor:
    """The selection and decoding of one message's displayed parts. Each leaf is decoded at most once."""

    def __init__(self, default_codec: str, budget: WorkBudget) -> None:
        self.default_codec, self.budget = default_codec, budget
        self._leaf_cache: dict[int, VisibleContent] = {}

    def extract_body(self, root: MimePart) -> VisibleContent:
        """Return the inline content of `root` or, if that is blank, the content of its attachments too."""
        content = self._extract_part(root, open_attachments=False)
        if content.is_blank:
            content = self._extract_part(root, open_attachments=True)
        if content.alt_text and not _has_more_words(content.text, MAX_IMAGE_ONLY_BODY_WORDS):
            content = content._replace(text=f"{content.text}\n\n{_filter_alt_text(content.alt_text)}".strip())
        return self._append_invitations(content, root)

    def extract_all_text(self, root: MimePart) -> str:
        """Return all the text in `root`, whether displayed or not."""
        content = join_contents([self._extract_leaf(leaf) for leaf in root.iter_leaves()])
        return "\n\n".join(filter(None, [content.text, content.hidden_text, content.alt_text]))

    def _append_invitations(self, content: VisibleContent, root: MimePart) -> VisibleContent:
        """Add the invitations in `root` to a short `content`. A client displays them even if attached."""
        calendars = [leaf for leaf in root.iter_leaves() if leaf.media_type == CALENDAR]
        if not calendars or _has_more_words(content.text, MAX_NOTE_WORDS):
            return content
        invitations = {invitation.text: invitation for invitation in map(self._extract_leaf, calendars)}
        unread = [invitation for text, invitation in invitations.items() if text not in content.text]
        return join_contents([content, *unread])

    def _extract_part(self, part: MimePart, open_attachments: bool) -> VisibleContent:
        if not (open_attachments or _is_inline(part)):
            return VisibleContent()
        if not part.children:
            return self._extract_leaf(part)
        # A client displays only one child of these two types, so the others must not count as evidence.
        if part.media_type == b"multipart/alternative":
            candidates = sorted(part.children, key=_rank_alternative, reverse=True)[::-1]  # ties: last wins
        elif part.media_type == b"multipart/related":
            root_id = part.parameters.get(b"start", b"")
            candidates = sorted(
                part.children, key=lambda child: root_id not in child.headers.get(b"content-id", b"")
            )
        else:
            return join_contents([self._extract_part(child, open_attachments) for child in part.children])
        contents = []
        for candidate in candidates:
            contents.append(self._extract_part(candidate, open_attachments))
            if not contents[-1].is_blank:
                break
        return join_contents(contents)

    def _extract_leaf(self, leaf: MimePart) -> VisibleContent:
        if id(leaf) not in self._leaf_cache:
            is_text = leaf.media_type.startswith(b"text/") or leaf.media_type in (*INLINE_TYPES, SVG)
            content = self._decode_leaf(leaf) if is_text else VisibleContent()
            self._leaf_cache[id(leaf)] = VisibleContent(reorder_bidi_text(content.text), *content[1:])
        return self._leaf_cache[id(leaf)]

    def _decode_leaf(self, leaf: MimePart) -> VisibleContent:
        if leaf.media_type in (HTML, SVG):
            content = extract_visible_content(leaf.decode_text(self.default_codec), self.budget)
            return content._replace(links=resolve_links(content.links, content.base_url, self.budget))
        return VisibleContent(*unwrap_text_links(self._decode_text_leaf(leaf), self.budget))

    def _decode_text_leaf(self, leaf: MimePart) -> str:
        with suppress(BudgetExceededError):
            if leaf.media_type == RTF:
                return extract_rtf_text(leaf.decode_body(), self.budget)
            if leaf.media_type == CALENDAR:
                return extract_calendar_text(leaf.decode_text(self.default_codec), self.budget)
        return _decode_plain_text(leaf, self.default_codec)


def _decode_plain_text(leaf: MimePart, default_codec: str) -> str:
    """Decode `leaf`, and rejoin the lines that `delsp=yes` may break inside a word (RFC 3676)."""
    text = leaf.decode_text(default_codec)
    return FLOWED_SOFT_BREAK.sub("", text) if leaf.parameters.get(b"delsp", b"").lower() == b"yes" else text


def _is_inline(part: MimePart) -> bool:
    """Check whether a client displays `part` without a click. It unpacks even an attached container."""
    if part.is_container and part.children:
        return True
    if part.is_attachment or part.declared_type in GENERIC_TYPES:
        return False
    return bool(part.children) or part.declared_type in INLINE_TYPES


def _iter_attachments(part: MimePart) -> Iterator[MimePart]:
    is_file = not _is_inline(part) and (not part.children or part.declared_type in GENERIC_TYPES)
    if is_file or part.media_type == MESSAGE:
        yield part
    if not is_file:
        for child in part.children:
            yield from _iter_attachments(child)


def _rank_alternative(part: MimePart) -> int:
    """Return the lowest index in INLINE_TYPES among the leaves of `part`."""
    leaf_types = {leaf.media_type for leaf in part.iter_leaves()}
    return min(map(INLINE_TYPES.index, leaf_types.intersection(INLINE_TYPES)), default=len(INLINE_TYPES))


def _filter_alt_text(alt_text: str) -> str:
    short_texts = [text for text in alt_text.split("\n\n") if not _has_more_words(text, MAX_ALT_TEXT_WORDS)]
    joined = "\n\n".join(short_texts)
    return "" if _has_more_words(joined, MAX_ALT_TEXT_WORDS) else joined


def _has_more_words(text: str, word_count: int) -> bool:
    return next(islice(WORD.finditer(text), word_count, None), None) is not None
