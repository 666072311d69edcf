import pytest

from spamfilter.mail.raw import Mail
from spamfilter.tokens.document import parse_document
from spamfilter.tokens.feature_set import ALL_FEATURES

LONG_TEXT = "word " * 1000 + "end"


@pytest.mark.parametrize(
    ("raw", "expected_subject", "expected_text"),
    [
        (f"Subject: you won  {LONG_TEXT}", "you won", LONG_TEXT),
        (f"subject: you won\t{LONG_TEXT}\r\n\r\n", "you won", LONG_TEXT),
        (f"Subject: you won\n {LONG_TEXT}", "you won", LONG_TEXT),
        (f"Subject: {LONG_TEXT}", "", LONG_TEXT),
        ("From: a@b.example Subject: hi there", "", "a@b.example Subject: hi there"),
        ("Subject: only a subject", "only a subject", ""),
        ("Subject: a  b\n\nbody", "a b", "body"),
        ("<p>lot<b>tery</b></p><style>p {color: red}</style>", "", "lottery"),
        ("Subject: hi\n\ncaf&eacute;<BR>", "hi", "café"),
        ("<p>caf&eacute;", "", "café"),
        ('<div style="color: red">lottery', "", "lottery"),
        ("I <3 you, <ann@example.org>, if a<b", "", "I <3 you, <ann@example.org>, if a<b"),
        ("From: a@b.example\nSubject: hi\n\nwrite <b>x</b>", "hi", "write <b>x</b>"),
        ("Content-Type: text/plain\n\nwrite <b>x</b>", "", "write <b>x</b>"),
    ],
)
def test_subject_and_text(raw, expected_subject, expected_text):
    document, message = parse_document(Mail(raw.encode()), ALL_FEATURES)
    assert (document.subject, message.text.strip()) == (expected_subject, expected_text)
