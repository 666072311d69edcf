"""Unicode normalization, so that words that look alike to a reader become the same bytes.

The result is case-folded UTF-8 on one line. Each non-ASCII symbol, and each character of a script that is
written without spaces, becomes a separate word. Confusable letters (UTS #39) are replaced only in words that
mix Latin with another script, so Russian or Greek text is unchanged. Every apostrophe becomes the ASCII one.
"""

import re
import string
import unicodedata
from functools import cache
from itertools import filterfalse

lazy import numpy as np
lazy from confusable_homoglyphs.confusables import confusables_data  # takes 40 ms, and is rarely needed

ASCII_BYTES = bytes(range(128))
MAX_SET_CHARACTERS = 500  # more are deduplicated faster by sorting
MAX_REPLACE_PASSES = 40  # for up to this many characters, `str.replace` is faster than `str.translate`
NON_ASCII_RUN = re.compile(r"[^\x00-\x7f]+")
NFC_CHUNK = re.compile(r".{1,200}+\S{0,100}+", re.S)  # NFC takes quadratic time in a run of combining marks
MAX_EXPANSION_CHARACTERS = 4  # a ligature that NFKC would expand to a whole phrase stays one character
APOSTROPHES = "'`´‘’‛′‵ʹʻʼʽˈˊˋ՚᾽᾿ꞌ＇｀\x92"  # the last is Windows-1252's, decoded as Latin-1
APOSTROPHE_BYTE = ord("'")
QUOTATION_MARK = re.compile(rb"'(?:(?<![^ ']')|(?![^ ']))")  # an apostrophe that is not inside a word
# The blocks with characters that combine with the preceding one, such as accents and Hangul vowels.
COMBINING_CHARACTER = re.compile(
    "[\u0300-\u0345\u0590-\u0dff\u0f00-\u11ff\u1b00-\u1dff\u3099\u309a\uff9e\uff9f]"
)
VOICED_HALF_WIDTH_KANA = re.compile("[\uff66-\uff9d][\uff9e\uff9f]")
UNSPACED_SCRIPTS = ("CJK", "HIRAGANA", "KATAKANA", "THAI", "LAO", "KHMER", "MYANMAR", "TIBETAN")
INVISIBLE_NAMES = ("VARIATION SELECTOR", "COMBINING", "HANGUL CHOSEONG FILLER", "HANGUL JUNGSEONG FILLER")
STYLED_LETTER = re.compile(r"(?:LATIN LETTER SMALL CAPITAL|.*(?:SQUARED|CIRCLED) LATIN CAPITAL LETTER) (\w)")
SMALL_CAPITAL = re.compile("[ɢɪɴʀʏʙʜʟᴀ-ᴢꜰꜱꞯ]")
# Fonts lack some small capitals, so text generators substitute these. UTS #39 does not list them.
SMALL_CAPITAL_SUBSTITUTES = dict.fromkeys(map(ord, "ғҒӻϝƒ"), "f") | dict.fromkeys(map(ord, "ǫǪϙԛҩ"), "q")

# East Asian scripts are excluded, because they are routinely mixed with Latin.
NON_LATIN_RANGES = (
    "\u0370-\u0dff\u10a0-\u10ff\u1200-\u16ff\u1f00-\u1fff\u2c80-\u2dff\ua4d0-\ua6ff\uab70-\uabbf"
    "\U00010280-\U0001052f"
)
NON_LATIN_LETTER = re.compile(f"[{NON_LATIN_RANGES}]")
LATIN_LETTER = re.compile("[a-zA-Z]")
# These two are slow to compile, so they are compiled on first use. Words over 48 letters give no token.
SCRIPT_BOUNDARY_PATTERN = f"[{NON_LATIN_RANGES}](?:[a-zA-Z]|(?<=[a-zA-Z].))"
MIXED_SCRIPT_WORD_PATTERN = rf"\b(?=\w{{0,48}}?{SCRIPT_BOUNDARY_PATTERN})\w{{2,48}}+\b"
CYRILLIC, GREEK = "абвгдежзийклмнопрстуфхцчшщъыьэюяіє", "αβγδεζηθικλμνξοπρστυφχψω"
ALPHABET_RANGES = {CYRILLIC: "\u0400-\u04ff", GREEK: "\u0370-\u03ff"}


class Normalizer(dict[int, str]):
    """A function from text to normalized bytes, and its `str.translate` table, which is filled on demand."""

    def __init__(self, keeps_symbols: bool) -> None:
        self.keeps_symbols = keeps_symbols
        kept = string.ascii_letters + string.digits + (string.punctuation if keeps_symbols else "'`")
        table = bytes(byte if byte > 127 or chr(byte) in kept else ord(" ") for byte in range(256))
        self._ascii_table = table.lower().replace(b"`", b"'")
        self.update({byte: chr(byte) for byte in ASCII_BYTES})  # left to `normalize_ascii`

    def __call__(self, text: str) -> bytes:
        if not text.isascii():
            text = self._normalize_unicode(text)
        return self.normalize_ascii(text.encode(errors="replace"))

    def normalize_ascii(self, text: bytes) -> bytes:
        """Normalize the ASCII bytes of `text`, and keep all others."""
        text = text.translate(self._ascii_table)
        return text if self.keeps_symbols or APOSTROPHE_BYTE not in text else QUOTATION_MARK.sub(b" ", text)

    def __missing__(self, code_point: int) -> str:
        characters = unicodedata.normalize("NFKC", chr(code_point))
        if len(characters) > MAX_EXPANSION_CHARACTERS or chr(code_point) in APOSTROPHES:
            characters = chr(code_point)
        self[code_point] = "".join(map(self._normalize_character, characters))
        return self[code_point]

    def _normalize_unicode(self, text: str) -> str:
        """Normalize the non-ASCII characters of `text`. The distinct ones decide which steps are needed."""
        characters = _find_non_ascii_characters(text)
        if COMBINING_CHARACTER.search(characters):
            text = VOICED_HALF_WIDTH_KANA.sub(lambda kana: unicodedata.normalize("NFKC", kana[0]), text)
            text = NFC_CHUNK.sub(lambda chunk: unicodedata.normalize("NFC", chunk[0]), text)
            characters = _find_non_ascii_characters(text)
        if SMALL_CAPITAL.search(characters):
            text = NON_ASCII_RUN.sub(_replace_borrowed_letters, text)
        changed_characters = [character for character in characters if self[ord(character)] != character]
        if len(changed_characters) > MAX_REPLACE_PASSES:
            text = text.translate(self)
        else:
            for character in sorted(changed_characters, reverse=True):  # "İ" is case-folded to a mark
                text = text.replace(character, self[ord(character)])
        # These are not yet case-folded, since Ν looks like N but ν like v.
        has_non_latin_letters = NON_LATIN_LETTER.search(characters.translate(self))
        return replace_confusables(text).casefold() if has_non_latin_letters else text

    def _normalize_character(self, character: str) -> str:
        if character in APOSTROPHES:
            return "'"
        name, category = unicodedata.name(character, ""), unicodedata.category(character)
        if category == "Cf" or name.startswith(INVISIBLE_NAMES):
            return ""
        if letter := STYLED_LETTER.fullmatch(name):
            return letter[1]
        if category[0] in "LMN":
            if name.startswith(UNSPACED_SCRIPTS):
                return f" {character} "
            return character if NON_LATIN_LETTER.match(character) else character.casefold()
        return f" {character} " if category[0] in "PS" and self.keeps_symbols else " "


normalize_text = Normalizer(keeps_symbols=True)
normalize_words = Normalizer(keeps_symbols=False)


def replace_confusables(text: str) -> str:
    """Rewrite each mixed-script word of `text` in a single script, where its letters allow that.

    >>> replace_confusables("lоttеry and cкидкa, but not Wi-Fi-роутер or сор")
    'lottery and скидка, but not Wi-Fi-роутер or сор'
    """
    words = text.split(" ")
    candidates = set(filterfalse(str.isascii, words))
    replacements = {
        word: re.sub(MIXED_SCRIPT_WORD_PATTERN, _convert_to_single_script, word)
        for word in filter(re.compile(SCRIPT_BOUNDARY_PATTERN).search, candidates)
    }
    return " ".join(map(replacements.get, words, words, strict=True)) if replacements else text


def _find_non_ascii_characters(text: str) -> str:
    """Return the distinct non-ASCII characters of `text`, in any order."""
    non_ascii_bytes = text.encode(errors="surrogatepass").translate(None, ASCII_BYTES)
    characters = non_ascii_bytes.decode(errors="surrogatepass")
    if len(characters) > MAX_SET_CHARACTERS:
        code_points = np.sort(np.frombuffer(characters.encode("utf-32-le", "surrogatepass"), "<u4"))
        return "".join(map(chr, code_points[np.diff(code_points, prepend=0) > 0].tolist()))
    return "".join(set(characters))


def _replace_borrowed_letters(match: re.Match[str]) -> str:
    """Replace the letters that stand in for small capitals in `match` by Latin ones."""
    run = match[0]
    if not SMALL_CAPITAL.search(run):
        return run
    run = run.translate(SMALL_CAPITAL_SUBSTITUTES)
    return run.translate(_build_to_latin_table()) if NON_LATIN_LETTER.search(run) else run


def _convert_to_single_script(match: re.Match[str]) -> str:
    word = match[0]
    if not _is_left_to_right(word) and not (LATIN_LETTER.match(word) and LATIN_LETTER.match(word[-1])):
        return word  # Hebrew and Arabic attach their prefixes to Latin words
    latin_word = word.translate(_build_to_latin_table())
    is_all_latin = not NON_LATIN_LETTER.search(latin_word)
    if is_all_latin and 2 * len(NON_LATIN_LETTER.findall(word)) <= len(word):
        return latin_word
    for word_pattern, table in _build_from_latin_tables():
        if word_pattern.fullmatch(non_latin_word := word.translate(table)):
            return non_latin_word
    return latin_word if is_all_latin else word


def _is_left_to_right(word: str) -> bool:
    letter = NON_LATIN_LETTER.search(word)
    return letter is not None and unicodedata.bidirectional(letter[0]) == "L"


@cache
def _build_to_latin_table() -> dict[int, str]:
    table = dict(SMALL_CAPITAL_SUBSTITUTES)
    for character, confusables in confusables_data.items():
        character = character.strip("\u200e")
        if len(character) == 1 and NON_LATIN_LETTER.match(character):
            for letter in (confusable["c"] for confusable in confusables):
                if len(letter) == 1 and letter in string.ascii_letters:
                    # UTS #39 maps I to l.
                    table[ord(character)] = "I" if letter == "l" and character.isupper() else letter
    for letter in CYRILLIC:  # most lower-case Cyrillic letters look like small capitals
        if ord(letter.upper()) in table:
            table.setdefault(ord(letter), table[ord(letter.upper())].lower())
    return table


@cache
def _build_from_latin_tables() -> list[tuple[re.Pattern[str], dict[int, str]]]:
    """Return, for each alphabet, a pattern for its words and a table from Latin letters to its own."""
    to_latin, tables = _build_to_latin_table(), []
    for alphabet, code_range in ALPHABET_RANGES.items():
        letters = reversed(alphabet + alphabet.upper())
        table = {ord(to_latin[ord(letter)]): letter for letter in letters if ord(letter) in to_latin}
        tables.append((re.compile(rf"[{code_range}\d]+"), table))
    return tables
