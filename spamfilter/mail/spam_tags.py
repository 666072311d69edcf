"""The verdicts that other filters write into the subject. As evidence, they would leak the label."""

import re

# A tag with one of these is a verdict, whatever else it says.
SPAM_WORDS = (
    "spam|junk|phish|спам|ind[eé]sirable|pourriel|no deseado|indesiderat|ongewenst|meiwaku|迷惑|垃圾|스팸"
)
# These are common in ordinary subjects, so they are a verdict only as the whole tag.
CATEGORY_WORDS = "bulk|virus|malware|suspicious|marketing|graymail|greymail|massmail"
VERDICT_WORD = re.compile(f"{SPAM_WORDS}|{CATEGORY_WORDS}")
# The following patterns are compiled on first use, since few subjects have a verdict word.
SPAM_WORD_PATTERN = rf"(?!spamassassin|spambayes|junki)(?:{SPAM_WORDS})"
QUALIFIER_PATTERN = r"(?:(?:possible|probable|suspected|likely|potential)\W)?"
NOUN_PATTERN = r"(?:\W(?:e?-?mail|message|url|detected))?"
CATEGORY_TAG_PATTERN = rf"\W*{QUALIFIER_PATTERN}(?:{CATEGORY_WORDS}){NOUN_PATTERN}[\W\d]*"
# Symbols also decorate ordinary subjects, so between them only a verdict with no other words is a tag.
SYMBOLS_PATTERN = r"""(?:[^\w\s.,;:&'"`()\[\]\u2018-\u201f、。\uff0c\uff1a]|_){1,10}+"""
SYMBOL_TAG_PATTERN = (
    rf"(?i)(?<!\w){SYMBOLS_PATTERN} ?{QUALIFIER_PATTERN}{SPAM_WORD_PATTERN}[^\W_]*+{NOUN_PATTERN}"
    rf"(?::? ?\(?\d[\d.]*+\)?)? ?{SYMBOLS_PATTERN}(?!(?<=[-/])\w):?"
)
BRACKETED_PATTERN = (
    r"(?:(?P<square>[\[{【〔［]{1,10}+[^\[\]{}【】〔〕［］]{1,60}+[\]}】〕］]{1,10}+)"
    r"|[(<«（《「]{1,10}+(?:[^()<>«»（）《》「」]|\([^()]{0,20}\)){1,60}+[)>»）》」]{1,10}+"
    r"|(?P<mark>[*+#]|[=~!?_|%$:/-](?=[=~!?_|%$:/-]))(?P=mark){0,9}+(?:(?!(?P=mark)).){1,60}+(?P=mark){1,10}+"
    r"):?"
)
PREFIX_PATTERN = r"(?:^|(?<=: ))(?:(?:POSSIBLE|PROBABLE|SUSPECTED|LIKELY) )?SPAM(?:-\w+)?:"
MAX_INNER_TAG_WORDS = 2  # of a tag after the start of the subject, unless it is in square brackets
MAX_TAG_DEPTH = 5


def strip_spam_tags(subject: str) -> str:
    """Remove the verdicts of other filters from `subject`.

    >>> strip_spam_tags("[?? Probable Spam] Re: ***JUNK*** Eggs (spam is extra)")
    'Re: Eggs (spam is extra)'
    """
    for _ in range(MAX_TAG_DEPTH):
        if not VERDICT_WORD.search(subject.lower()):
            break
        untagged = re.sub(BRACKETED_PATTERN, _replace_tag, subject)
        untagged = re.sub(SYMBOL_TAG_PATTERN, _replace_symbol_tag, untagged)
        untagged = re.sub(PREFIX_PATTERN, " ", untagged)
        if untagged == subject:
            break
        subject = " ".join(untagged.split())
    return subject


def _replace_tag(match: re.Match[str]) -> str:
    text = match[0].lower()
    if re.search(SPAM_WORD_PATTERN, text):
        word_count = len(re.findall(r"[^\W\d_]{2,}", re.sub("e?-?mail|score", "", text)))
        is_tag = bool(match["square"]) or match.start() == 0 or word_count <= MAX_INNER_TAG_WORDS
    else:
        is_tag = bool(re.fullmatch(CATEGORY_TAG_PATTERN, text))
    return " " if is_tag else match[0]


def _replace_symbol_tag(match: re.Match[str]) -> str:
    """Keep `match` if it may be a word between punctuation marks, as in "eggs / spam / ham"."""
    is_prefix = match.string[: match.start()].rstrip()[-1:] in ("", ":")
    is_tag = is_prefix or match[0].isupper() or not match[0].isascii()
    return " " if is_tag else match[0]
