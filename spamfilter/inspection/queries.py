"""From what a user types, or copies from an explanation, to the tokens that it may denote."""

import re
from collections.abc import Sequence

from spamfilter.tokens.feature_set import FeatureSet
from spamfilter.tokens.fields import FIELDS, PROSE_FIELDS, Field
from spamfilter.tokens.normalization import normalize_words
from spamfilter.tokens.tokenizer import STEM_CHARACTERS, split_words

type Term = list[str]  # the tokens that one word may be, in any field; the default is first

AUTHENTICATION_FIELDS = (b"authentication-results", b"received-spf")
AUTHENTICATION_METHOD = r"\b(spf|dkim|dmarc|arc)"
AUTHENTICATION_RESULT = re.compile(rf"{AUTHENTICATION_METHOD}\s*=\s*([a-z]{{1,12}})")
AUTHENTICATION_PHRASE = re.compile(rf"{AUTHENTICATION_METHOD} (pass|fail)ed")
STEM_QUERY = re.compile(rf"\w{{{STEM_CHARACTERS}}}\*")
ADDRESS_QUERY = re.compile(r"\S*(?:@\w|\w\.\w)\S*")  # also a host or a URL
SURROUNDING_QUOTES = re.compile(r"\A[“\"<](.+)[”\">]\Z")


def format_authentication_result(method: str, result: str) -> str:
    """Format the `result` of an authentication `method`, in a form that `parse_query` accepts.

    >>> format_authentication_result("spf", "fail"), format_authentication_result("dkim", "none")
    ('SPF failed', 'dkim=none')
    """
    return f"{method.upper()} {result}ed" if result in ("pass", "fail") else f"{method}={result}"


def parse_query(query: str, feature_set: FeatureSet) -> list[Term]:
    """Return a term for each word of `query`, or one for its pair of words.

    >>> from spamfilter.tokens.feature_set import ALL_FEATURES
    >>> parse_query("Dear Friend", ALL_FEATURES), parse_query("From:Example.org", ALL_FEATURES)
    ([['dear friend', 'subject:dear friend']], [['from:example'], ['from:org']])
    """
    text = SURROUNDING_QUOTES.sub(r"\1", query.strip())
    fields = list(map(bytes, sorted(FIELDS))) if feature_set.has_fields else [Field.TEXT]
    field_name, _, field_text = text.partition(":")
    lowercase_text = text.lower()
    result = AUTHENTICATION_RESULT.fullmatch(lowercase_text) or AUTHENTICATION_PHRASE.fullmatch(
        lowercase_text
    )
    if field_name and field_text and (field := field_name.lower().encode(errors="replace")) in FIELDS:
        fields, text = [field], field_text.strip()
    elif result and feature_set.has_fields:
        method, outcome = result.groups()
        outcome_fields = AUTHENTICATION_FIELDS if method == "spf" else AUTHENTICATION_FIELDS[:1]
        return [build_term(outcome, outcome_fields), build_term(method, AUTHENTICATION_FIELDS[:1])]

    prose_fields = [field for field in fields if field in PROSE_FIELDS]
    if not prose_fields or ADDRESS_QUERY.fullmatch(text):
        words = split_words(normalize_words(text))
    else:
        words = split_words(feature_set.normalize(text))
        if feature_set.has_pairs and len(words) == 2:
            return [build_term(("" if STEM_QUERY.fullmatch(text) else " ").join(words), prose_fields)]
        words = [word for word in words if normalize_words(word).strip()] or words
    return [build_term(word, fields) for word in dict.fromkeys(words)] or [[query]]


def build_term(word: str, fields: Sequence[bytes]) -> Term:
    return [f"{field.decode()}:{word}" if field else word for field in fields]
