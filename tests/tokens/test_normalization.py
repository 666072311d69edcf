import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spamfilter.tokens.normalization import (
    MAX_REPLACE_PASSES,
    MAX_SET_CHARACTERS,
    normalize_text,
    normalize_words,
)

TEXTS = st.text("aoBHpсоНвжνΝΣו\u200b\u0301é免ﬁ$1 \n", max_size=20)


@pytest.mark.parametrize(
    ("obfuscated", "expected"),
    [
        ("lоttеry", "lottery"),
        ("ВІTСОІN", "bitcoin"),
        ("ΝΕW οffer νiagra", "new offer viagra"),
        ("ѕресіаl", "special"),
        ("ꓮmazon lօgin", "amazon login"),
        ("lסttery", "lottery"),
        ("p\u200bа\u200by", "pay"),
        ("𝐩аy", "pay"),
        ("ᴠᴇʀɪғʏ ᴏғғ ǫᴜɪᴄᴋ ᴘᴀѕѕ вᴀɴк", "verify off quick pass bank"),
        ("veriғy", "verify"),
        ("cкидкa pacпpoдaжa", "скидка распродажа"),
    ],
)
def test_confusables_within_word_are_replaced(obfuscated, expected):
    assert normalize_text(obfuscated) == normalize_words(obfuscated) == expected.encode()


@pytest.mark.parametrize(
    "text",
    [
        "Сор а ухо, ВЕТЕР и Wi-Fi-роутер",
        "SMSки",
        "Ғылым ǫrn",
        "Ο ΝΟΜΟΣ και το 5μm",
        "וGoogle שלום",
        "اهلا بكم الـPDF",
        "iPhone을",
    ],
)
def test_non_latin_text_is_only_case_folded(text):
    assert normalize_text(text).decode() == text.casefold()


@given(TEXTS)
def test_words_are_normalized_independently(text):
    assert normalize_text(text).split() == [
        word for part in text.split() for word in normalize_text(part).split()
    ]


@pytest.mark.parametrize("text", ["Café Ångström", "한국어", "バナナ", "йод", "কোন", "آب"])
def test_canonically_equivalent_texts_are_equal(text):
    assert normalize_text(unicodedata.normalize("NFD", text)) == normalize_text(text)


def test_half_width_kana_equals_full_width():
    assert normalize_text("ﾊﾞﾅﾅ") == normalize_text("バナナ")


@given(st.text(max_size=8) | TEXTS)
def test_words_are_independent_of_distinct_character_count(text):
    padding = "".join(map(chr, range(0x4E00, 0x4E01 + max(MAX_REPLACE_PASSES, MAX_SET_CHARACTERS))))
    expected = normalize_text(padding).split() + normalize_text(text).split()
    assert normalize_text(f"{padding} {text}").split() == expected


def test_phrase_ligature_is_not_expanded():
    assert normalize_text("\ufdfa").decode() == "\ufdfa"


def test_no_character_expands_to_more_than_four():
    characters = [chr(code) for code in range(0x20000) if len(unicodedata.normalize("NFKC", chr(code))) > 4]
    assert [normalize_text(character).decode().strip() for character in characters] == characters
