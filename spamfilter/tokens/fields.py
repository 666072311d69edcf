"""The format of normalized text, which is what the tokenizer reads and the training set stores.

It has lines of `field<TAB>text`. The first two are the body and the subject. Their field is empty, so that
a word is the same token in both.
"""

from enum import Enum
from typing import Literal, NamedTuple

type Section = Literal["body", "subject", "header", "link", "attachment"]

BODY_LINE, SUBJECT_LINE = 0, 1


class Field(bytes, Enum):
    """The token fields other than `HEADER_FIELDS`."""

    TEXT = b""
    SUBJECT = b"subject"
    LINK = b"link"
    FILE = b"file"
    UNSEEN = b"unseen"  # hidden text, which must not give the same tokens as visible text


# An allowlist excludes other filters' verdicts and mail clients' flags, which would leak the label, and
# dates, which only reflect how the training set was collected.
HEADER_FIELDS = frozenset(
    b"from sender reply-to return-path to cc organization message-id in-reply-to references"
    b" received received-spf authentication-results x-originating-ip list-id list-unsubscribe precedence"
    b" mime-version content-type content-transfer-encoding content-language x-mailer user-agent x-mimeole"
    b" x-priority x-msmail-priority importance".split()
)
FIELDS: frozendict[bytes, Section] = frozendict(
    {
        Field.TEXT: "body",
        Field.SUBJECT: "subject",
        Field.LINK: "link",
        Field.FILE: "attachment",
        Field.UNSEEN: "body",
        **dict.fromkeys(HEADER_FIELDS, "header"),
    }
)
PROSE_FIELDS = frozenset({Field.TEXT, Field.SUBJECT})  # only these give stems and pairs


class TextParts(NamedTuple):
    """Normalized text in three parts. Each line keeps its field and tab, and a missing part is empty."""

    body_line: bytes
    subject_line: bytes = b""
    field_lines: bytes = b""

    def join_lines(self) -> bytes:
        return b"\n".join(filter(None, self))

    def get_field(self, name: bytes) -> bytes:
        """Return the text of the first line with the field `name`, or b"" if there is none."""
        lines = (line.partition(b"\t") for line in self.field_lines.split(b"\n"))
        return next((text for field, _, text in lines if field == name), b"")


def split_normalized_text(normalized_text: bytes) -> TextParts:
    return TextParts(*normalized_text.split(b"\n", 2))


def extract_body_and_subject(normalized_text: bytes) -> bytes:
    return split_normalized_text(normalized_text)._replace(field_lines=b"").join_lines()


def truncate_normalized_text(normalized_text: bytes, max_part_bytes: int) -> bytes:
    """Truncate each of the three parts of `normalized_text` to `max_part_bytes`, at a word boundary."""

    def truncate_part(part: bytes) -> bytes:
        if len(part) <= max_part_bytes:
            return part
        return part[: max(part.rfind(b" ", 0, max_part_bytes), part.find(b"\t") + 1)]

    return TextParts(*map(truncate_part, split_normalized_text(normalized_text))).join_lines()


def get_section(line_index: int, field: bytes) -> Section:
    """Return the section of the message that the line at `line_index`, with `field`, comes from."""
    return "subject" if line_index == SUBJECT_LINE else FIELDS.get(field, "header")
