import pytest
from hypothesis import given
from hypothesis import strategies as st

from spamfilter.mail.raw import coerce_to_mail
from spamfilter.tokens.document import build_document
from spamfilter.tokens.feature_set import ALL_FEATURES, PLAIN_WORDS
from spamfilter.tokens.fields import (
    extract_body_and_subject,
    get_section,
    split_normalized_text,
    truncate_normalized_text,
)

TEXT = b"\tone two three\n\thi\nsubject\thi\nfrom\tann example\nfrom\tbob"


@given(st.text(), st.sampled_from([ALL_FEATURES, PLAIN_WORDS]))
def test_join_inverts_split(message, feature_set):
    text = build_document(coerce_to_mail(message), feature_set).normalized_text
    assert split_normalized_text(text).join_lines() == text


def test_parts_are_extracted():
    assert extract_body_and_subject(TEXT) == b"\tone two three\n\thi"
    assert split_normalized_text(TEXT).get_field(b"from") == b"ann example"
    assert split_normalized_text(TEXT).get_field(b"to") == b""


def test_truncation_keeps_whole_words_of_each_part():
    assert truncate_normalized_text(TEXT, 10) == b"\tone two\n\thi\nsubject\t"


@pytest.mark.parametrize(
    ("line_index", "field", "expected"),
    [
        (0, b"", "body"),
        (1, b"", "subject"),
        (2, b"subject", "subject"),
        (3, b"from", "header"),
        (4, b"link", "link"),
        (5, b"file", "attachment"),
        (6, b"unseen", "body"),
    ],
)
def test_field_determines_section(line_index, field, expected):
    assert get_section(line_index, field) == expected
