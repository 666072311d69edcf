from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spamfilter.mail.raw import coerce_to_mail
from spamfilter.tokens import matrix
from spamfilter.tokens.document import build_document
from spamfilter.tokens.feature_set import ALL_FEATURES, PLAIN_WORDS
from spamfilter.tokens.normalization import APOSTROPHES
from spamfilter.tokens.tokenizer import compute_keys, is_plain_word, tokenize

FEATURE_SETS = st.sampled_from([ALL_FEATURES, PLAIN_WORDS])
TEXTS = st.text() | st.text("ab *:$'’é免\n\t", max_size=80)
HTML_MESSAGE = (
    "From: Bank <a@b.example>\nSubject: Hello you\nX-Other: unused\nContent-Type: text/html\n\n"
    '<a href="https://pay.example/now?user=7">Claim $5</a>'
)


def normalize_message(message, feature_set):
    return build_document(coerce_to_mail(message), feature_set).normalized_text


def list_tokens(message, feature_set=ALL_FEATURES):
    occurrences = tokenize([normalize_message(message, feature_set)], feature_set)
    return occurrences.decode_tokens(np.arange(len(occurrences.keys)))


def test_all_token_types_are_extracted():
    assert set(list_tokens(HTML_MESSAGE)) == {
        *("claim", "clai*", "$", "5", "claim $", "$ 5", "hello", "hell*", "you", "hello you"),
        *("subject:hello", "subject:hell*", "subject:you", "subject:hello you"),
        *("from:bank", "from:a", "from:b", "from:example", "content-type:text", "content-type:html"),
        *("link:https", "link:pay", "link:example", "link:now"),
    }
    assert list_tokens(HTML_MESSAGE, PLAIN_WORDS) == ["claim", "5", "hello", "you"]


@pytest.mark.parametrize(
    ("changes", "markers"),
    [
        ({"has_stems": False}, ["*"]),
        ({"has_pairs": False}, [" "]),
        ({"max_links": 0}, ["link:"]),
        ({"header_fields": frozenset()}, ["from:", "content-type:"]),
    ],
)
def test_feature_ablation_removes_only_its_tokens(changes, markers):
    expected = [
        token for token in list_tokens(HTML_MESSAGE) if not any(marker in token for marker in markers)
    ]
    assert list_tokens(HTML_MESSAGE, replace(ALL_FEATURES, **changes)) == expected


@pytest.mark.parametrize("apostrophe", APOSTROPHES)
def test_contractions_stay_whole(apostrophe):
    text = "I won't, c'était".replace("'", apostrophe)
    assert list_tokens(text, PLAIN_WORDS) == ["i", "won't", "c'était"]
    assert list_tokens(text)[:4] == ["i", "won't", ",", "c'était"]


@pytest.mark.parametrize("text", ["'won' it", "‘won’ it", "`won' it", "''won''it", "won’ ’it'", "won'\nit"])
def test_quotation_marks_are_not_part_of_word(text):
    assert list_tokens(text, PLAIN_WORDS) == ["won", "it"]
    assert [token for token in list_tokens(text) if " " not in token and token != "'"] == ["won", "it"]


def test_header_keeps_only_apostrophes_inside_words():
    tokens = list_tokens("From: 'Pat O'Brien' <p@x>\n\n")
    assert tokens == ["from:pat", "from:o'brien", "from:p", "from:x"]


def test_unspaced_scripts_give_character_unigrams_and_bigrams():
    assert list_tokens("免费发票") == ["免", "费", "发", "票", "免 费", "费 发", "发 票"]


def test_stem_length_is_in_characters():
    assert list_tokens("Привет") == ["привет", "прив*"]
    assert list_tokens("дома") == ["дома"]


@pytest.mark.parametrize(
    "obfuscated",
    ["FREE", "f\u200br\u00ade\ufeffe", "𝐟𝐫𝐞𝐞", "ｆｒｅｅ", "ⓕⓡⓔⓔ", "🅵🆁🅴🅴", "ꜰʀᴇᴇ", "f̶r̶e̶e̶", "\xa0free\u2003"],
)
def test_styled_words_give_plain_token(obfuscated):
    assert list_tokens(obfuscated) == ["free"]


def test_composed_and_decomposed_accents_are_equal():
    assert list_tokens("cafe\u0301") == list_tokens("CAFÉ") == ["café"]


def test_other_filters_headers_and_tags_are_ignored():
    headers = "X-Spam-Status: Yes\nX-Bogosity: Spam\nX-Gmail-Labels: Spam\nStatus: RO\nX-Rspamd-Score: 9\n"
    assert list_tokens(f"{headers}Subject: ***SPAM*** [Spam] hi\n\nbody") == list_tokens(
        "Subject: hi\n\nbody"
    )


def test_keys_match_stored_models():
    assert compute_keys(["prince", "prin*", "dear friend", "from:internationalisation"]).tolist() == [
        6538924288027859,
        10101752226397042,
        12893318070555882,
        3609760306867900,
    ]


@given(TEXTS, TEXTS, FEATURE_SETS)
def test_compute_keys_inverts_decode_tokens(subject, body, feature_set):
    text = normalize_message(f"To: {subject}\nSubject: {subject}\n\n{body}", feature_set)
    occurrences = tokenize([text], feature_set)
    tokens = occurrences.decode_tokens(np.arange(len(occurrences.keys)))
    assert compute_keys(tokens).tolist() == occurrences.keys.tolist()
    assert len(set(tokens)) == len(set(occurrences.keys.tolist()))
    for token, is_plain in zip(tokens, is_plain_word(occurrences.keys), strict=True):
        assert not is_plain or " " not in token


@given(st.lists(TEXTS, max_size=8), FEATURE_SETS, st.integers(1, 300))
def test_rows_are_independent_of_batch_size(messages, feature_set, batch_bytes):
    texts = [normalize_message(message, feature_set) for message in messages]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(matrix, "BATCH_BYTES", batch_bytes)
        keys, rows = matrix.build_rows(texts, feature_set)
    for text, row in zip(texts, rows, strict=True):
        expected = Counter(tokenize([text], feature_set).keys.tolist())
        assert keys[row.indices].tolist() == sorted(expected)
        assert feature_set == ALL_FEATURES or row.data.tolist() == [expected[key] for key in sorted(expected)]
