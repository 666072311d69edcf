"""What a mail client displays for one or more MIME parts."""

import re
from collections.abc import Sequence
from typing import NamedTuple

WORD_CHARACTER = re.compile(r"[^\W_\u115f\u1160\u3164\uffa0]")  # Hangul fillers are blank, yet letters


class VisibleContent(NamedTuple):
    text: str = ""
    links: Sequence[str] = ()
    has_images: bool = False
    alt_text: str = ""
    hidden_text: str = ""
    base_url: str = ""

    @property
    def has_words(self) -> bool:
        return bool(WORD_CHARACTER.search(self.text))

    @property
    def is_blank(self) -> bool:
        return not self.has_images and not self.has_words


def join_contents(contents: Sequence[VisibleContent]) -> VisibleContent:
    if len(contents) == 1:
        return contents[0]
    return VisibleContent(
        "\n\n".join(content.text for content in contents if content.text),
        [link for content in contents for link in content.links],
        any(content.has_images for content in contents),
        "\n\n".join(content.alt_text for content in contents if content.alt_text),
        "\n\n".join(content.hidden_text for content in contents if content.hidden_text),
    )
