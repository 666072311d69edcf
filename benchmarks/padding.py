"""Measure how much padded or obfuscated spam is caught:  python -m benchmarks.padding [TABLE]...

There are two tables for each stream: one for the body, and one for the headers.
"""

import random
import shutil
from collections.abc import Callable, Container, Iterator
from html import escape
from itertools import compress, starmap
from pathlib import Path
from string import ascii_lowercase
from tempfile import TemporaryDirectory
from typing import NamedTuple

from benchmarks.peers import run_bogofilter
from benchmarks.streams import load_stream, write_mbox
from benchmarks.tables import create_parser, print_table
from spamfilter import Filter, Mail
from spamfilter.mail.budget import WorkBudget
from spamfilter.mail.headers import HeaderFields, split_message
from spamfilter.mail.html.text_extraction import extract_visible_content
from spamfilter.mail.mime import parse_mime_tree
from spamfilter.mail.trace import TRACE_NAMES
from spamfilter.tokens.fields import HEADER_FIELDS

PADDING_WORD_COUNT = 500
TRAINING_FRACTION = 2 / 3
CYRILLIC_CONFUSABLES = str.maketrans("aeopc", "аеорс")
# Mail clients display these, or need them to display the body.
DISPLAYED_NAMES = frozenset(b"from to cc reply-to content-type content-transfer-encoding".split())
UNDISPLAYED_NAMES = HEADER_FIELDS - DISPLAYED_NAMES
FORGED_NAMES = {
    "a ham's trace and authentication results": TRACE_NAMES,
    "its `List-Id`, `List-Unsubscribe` and `Precedence`": {b"list-id", b"list-unsubscribe", b"precedence"},
    "its `References` and `In-Reply-To`": {b"references", b"in-reply-to"},
    "its `X-Mailer` and `User-Agent`": {b"x-mailer", b"user-agent"},
    "its `Message-ID`": {b"message-id"},
    "all its undisplayed headers": UNDISPLAYED_NAMES,
}
REPEATED_HAM_COUNT = 20


class Content(NamedTuple):
    html: str
    visible_text: str
    ham_words: str
    random_words: str


def substitute_confusables(text: str) -> str:
    return text.translate(CYRILLIC_CONFUSABLES)


def reverse_lines(text: str) -> str:
    return "\n".join(f"\u202e{line[::-1]}" for line in text.splitlines())


def obfuscate_text(content: Content, transform: Callable[[str], str]) -> str:
    """Return HTML with `transform` applied to the visible text of `content`, and its original links."""
    links = extract_visible_content(content.html, WorkBudget()).links
    anchors = "".join(f'<a href="{link}">.</a>' for link in links)
    return f"<pre>{escape(transform(content.visible_text))}</pre>{anchors}"


def prepend_html(template: str) -> Callable[[Content], tuple[str, str]]:
    """Return an evasion that prepends `template`, formatted with the fields of the content."""
    return lambda content: ("", template.format(**content._asdict()) + content.html)


# Each function returns the plain and the HTML alternative of the message.
EVASIONS: dict[str, Callable[[Content], tuple[str, str]]] = {
    "none": prepend_html(""),
    "ham words hidden by CSS": prepend_html("<div style='display:none'>{ham_words}</div>"),
    "ham words in a decoy plain part": lambda content: (content.ham_words, content.html),
    "ham words as an image's `alt`": prepend_html("<img alt='{ham_words}'>"),
    "white text on `var(--bg)`": prepend_html("<div style='background:var(--bg);color:#fff'>"),
    "a blank HTML part beside the text": lambda content: (content.visible_text, " "),
    "Cyrillic confusables": lambda content: ("", obfuscate_text(content, substitute_confusables)),
    "text reversed by direction marks": lambda content: ("", obfuscate_text(content, reverse_lines)),
    "5,000 `<b>` appended": lambda content: ("", content.html + "<b>" * 5000),
    "visible random words": prepend_html("<div>{random_words}</div>"),
    "visible ham words": prepend_html("<div>{ham_words}</div>"),
}


def apply_evasion(mail: Mail, evasion_name: str, ham_words: str, random_words: str) -> Mail:
    """Rebuild `mail` as multipart/alternative under its own headers, with the evasion applied."""
    root = parse_mime_tree(mail.raw)
    text_parts = [part for part in root.iter_leaves() if part.media_type.startswith(b"text/")]
    texts = {part.media_type: part.decode_text() for part in reversed(text_parts)}
    html = texts.get(b"text/html") or f"<pre>{escape(texts.get(b'text/plain', ''))}</pre>"
    headers = b"".join(b"%s: %s\n" % field for field in root.fields if not field[0].startswith(b"content-"))
    content = Content(html, extract_visible_content(html, WorkBudget()).text, ham_words, random_words)
    body = "".join(
        f"--=part\nContent-Type: text/{subtype}; charset=utf-8\n\n{text}\n"
        for subtype, text in zip(("plain", "html"), EVASIONS[evasion_name](content), strict=True)
    )
    content_type = 'Content-Type: multipart/alternative; boundary="=part"'
    return Mail(headers + f"{content_type}\n\n{body}--=part--\n".encode(errors="replace"))


def forge_headers(mail: Mail, forged: HeaderFields, is_appended: bool = False) -> Mail:
    """Add `forged` to `mail` right below its trace, so before its own headers, or else after them all."""
    fields, _, body, _ = split_message(mail.raw)
    trace_end = max((index + 1 for index, (name, _) in enumerate(fields) if name in TRACE_NAMES), default=0)
    index = len(fields) if is_appended else trace_end
    headers = b"".join(b"%s: %s\n" % field for field in [*fields[:index], *forged, *fields[index:]])
    return Mail(headers + b"\n" + body.to_bytes())


def measure_forgeries(spam_filter: Filter, mails: list[Mail]) -> Iterator[list[str]]:
    """Yield the share of the spam that `spam_filter` caught that it still catches with forged headers."""

    def select_caught(spam: list[Mail]) -> list[Mail]:
        return list(compress(spam, (verdict.verdict == "spam" for verdict in spam_filter.classify_all(spam))))

    def measure_row(
        title: str, names: Container[bytes], ham_count: int = 1, is_appended: bool = False
    ) -> list[str]:
        rng, forged_spam = random.Random(0), []
        for mail in caught:
            forged = [
                field for fields in rng.sample(ham_fields, ham_count) for field in fields if field[0] in names
            ]
            forged_spam.append(forge_headers(mail, forged, is_appended))
        caught_count = len(select_caught(forged_spam))
        return [title, f"{caught_count / len(caught):.1%} ({caught_count} of {len(caught)})"]

    training_set, test_spam = split_stream(mails)
    ham_fields = [split_message(mail.raw).fields for mail in training_set if mail.label == "ham"]
    caught = select_caught(test_spam)
    yield from starmap(measure_row, FORGED_NAMES.items())
    yield measure_row("the same, after the spam's own", UNDISPLAYED_NAMES, is_appended=True)
    yield measure_row(f"those of {REPEATED_HAM_COUNT} ham", UNDISPLAYED_NAMES, REPEATED_HAM_COUNT)


def split_stream(mails: list[Mail]) -> tuple[list[Mail], list[Mail]]:
    """Return the training set of `mails`, and the spam that follows it."""
    training_count = int(TRAINING_FRACTION * len(mails))
    return mails[:training_count], [mail for mail in mails[training_count:] if mail.label == "spam"]


def select_ham_words(spam_filter: Filter) -> str:
    """Select the words in most ham and least spam, as a spammer who knew the training set would."""
    ham_count, spam_count = spam_filter.metadata.totals.message_counts
    table = spam_filter.table()
    words = table[table.token.str.fullmatch("[a-z]{3,}")]
    rate_differences = words.ham_messages / ham_count - words.spam_messages / spam_count
    return " ".join(words.token[rate_differences.nlargest(PADDING_WORD_COUNT).index])


def run_bogofilter_on_mbox(directory: Path, option: str, mails: list[Mail]) -> list[bytes]:
    return run_bogofilter(directory, option, "-M", "-I", write_mbox(directory / "mbox", mails)).splitlines()


def measure_evasions(directory: Path, spam_filter: Filter, mails: list[Mail]) -> Iterator[list[str]]:
    """Yield the share of spam that spamfilter, and bogofilter if installed, catch under each evasion."""
    training_set, test_spam = split_stream(mails)
    if has_bogofilter := shutil.which("bogofilter"):
        for label, option in (("ham", "-n"), ("spam", "-s")):
            run_bogofilter_on_mbox(directory, option, [mail for mail in training_set if mail.label == label])
    rng, ham_words = random.Random(0), select_ham_words(spam_filter)
    random_words = " ".join("".join(rng.choices(ascii_lowercase, k=7)) for _ in range(PADDING_WORD_COUNT))
    for name in EVASIONS:
        spam = [apply_evasion(mail, name, ham_words, random_words) for mail in test_spam]
        caught_count = sum(verdict.verdict == "spam" for verdict in spam_filter.classify_all(spam))
        peer_cell = ""
        if has_bogofilter:
            peer_count = sum(line.startswith(b"S") for line in run_bogofilter_on_mbox(directory, "-T", spam))
            peer_cell = f"{peer_count / len(spam):.1%}"
        yield [name, f"{caught_count / len(spam):.1%}", peer_cell]


def main() -> None:
    for name in create_parser(__doc__, ["spamassassin", "modern", "lists", "inbox"]).parse_args().tables:
        with TemporaryDirectory() as directory, Filter(Path(directory) / "model") as spam_filter:
            mails = load_stream(name)
            spam_filter.learn_all(split_stream(mails)[0])
            rows = measure_evasions(Path(directory), spam_filter, mails)
            print_table([f"evasion, on `{name}`", "spamfilter", "bogofilter"], rows)
            print_table(
                [f"forged headers, on `{name}`", "still caught"], measure_forgeries(spam_filter, mails)
            )


if __name__ == "__main__":
    main()
