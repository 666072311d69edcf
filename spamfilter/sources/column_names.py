"""The column names and label values that are recognized in tables."""

import re
import unicodedata

from spamfilter.mail.raw import Label
from spamfilter.sources.records import TableOptions


def _split_names(names: str) -> set[str]:
    return {name.strip() for name in names.split(",")}


TEXT_NAMES = _split_names("""
    text, message, body, content, sms, msg, v2, texts, messages, email text, email body, email content,
    message text, message body, message content, sms text, text message, text combined, body text,
    text body, body plain, plain text
""")
FALLBACK_TEXT_NAMES = _split_names("email, e mail, mail, emails")  # beside a text column, these are addresses
ALL_TEXT_NAMES = TEXT_NAMES | FALLBACK_TEXT_NAMES
SUBJECT_NAMES = _split_names("""
    subject, subj, title, email title, mail title, message title, headline, heading, betreff, titel, objet,
    sujet, titre, asunto, título, titulo, assunto, oggetto, onderwerp, ämne, emne, temat, předmět, konu,
    subjek, judul, тема, заголовок, 主题, 主旨, 标题, 件名, 제목
""")
LABEL_NAMES = _split_names("""
    label, labels, class, category, type, target, v1, email type, text type, message type, label text,
    label num, class label, spam label, classification, spam, is spam, isspam, spam/ham, ham/spam,
    spam or ham, is phishing, is ham
""")
SPAM_WORDS = _split_names("spam, junk, phishing, phish, smishing, scam, fraud, fraudulent, malicious")
HAM_WORDS = _split_names("""
    ham, not spam, non spam, nonspam, notspam, no spam, not junk, not phishing, non phishing, legit,
    legitimate, safe, normal, benign, genuine, good
""")
LABEL_WORDS: dict[str, Label] = {
    f"{word}{noun}": "spam" if word in SPAM_WORDS else "ham"
    for word in SPAM_WORDS | HAM_WORDS
    for noun in ("", " email", " e mail", " mail", " message", " sms")
}
# The names of boolean columns, each with the label that a true value stands for.
BOOLEAN_NAMES = {prefix + word: label for word, label in LABEL_WORDS.items() for prefix in ("", "is ", "is")}
HAM_NAME_HINTS = HAM_WORDS | _split_names("not, non, no, ok, clean, wanted, valid, real")
TRUE_VALUES, FALSE_VALUES = {"1", "true", "yes"}, {"0", "false", "no"}
BOOLEANS = TRUE_VALUES | FALSE_VALUES
NULL_VALUES = {"", "-", "na", "n/a", "nan", "null", "none"}
IGNORED_FORMATTING = re.compile(r"(?<=\w)[_-]|(?<=\d)(?:[.,]0+)?(?:e\+0+)?\s*$|\.\s*$")
JSON_START = re.compile(r'[\s\[]*\{\s*"')


def normalize_cell(cell: str) -> str:
    """Normalize a column name or label: "Is_Spam " becomes "is spam", and "1.0" becomes "1"."""
    lowercase = unicodedata.normalize("NFKC", cell[:80]).lower()
    return " ".join(IGNORED_FORMATTING.sub(" ", lowercase).split())


def build_label_map(options: TableOptions, column_name: str = "") -> dict[str, Label]:
    """Map each valid value of a column to its label. A class's values in `options` replace its booleans."""
    spam_values, ham_values = _get_boolean_values(column_name)
    label_map = LABEL_WORDS.copy()
    if not options.spam_labels:
        label_map |= dict.fromkeys(spam_values, "spam")
    if not options.ham_labels:
        label_map |= dict.fromkeys(ham_values, "ham")
    label_map |= {normalize_cell(value): "spam" for value in options.spam_labels}
    label_map |= {normalize_cell(value): "ham" for value in options.ham_labels}
    return label_map


def _get_boolean_values(column_name: str) -> tuple[set[str], set[str]]:
    """Return the booleans for spam and for ham. Under a name such as "ham_flag", they are ambiguous."""
    if BOOLEAN_NAMES.get(column_name) == "ham":
        return FALSE_VALUES, TRUE_VALUES
    is_known_name = column_name in BOOLEAN_NAMES or column_name in LABEL_NAMES
    if not is_known_name and HAM_NAME_HINTS.intersection(re.findall("[a-z]+", column_name)):
        return set(), set()
    return TRUE_VALUES, FALSE_VALUES


def get_column_names(options: TableOptions) -> set[str]:
    option_values = (options.text_column, options.label_column)
    custom_names = {normalize_cell(name) for name in option_values if name and not name.isdigit()}
    return ALL_TEXT_NAMES | LABEL_NAMES | SUBJECT_NAMES | custom_names


def starts_like_table(text: str) -> bool:
    """Detect a table by its JSON keys, its header, or a label in the first or last cell of most lines."""
    if JSON_START.match(text):
        keys = set(map(normalize_cell, re.findall(r'"([\w /-]+)"\s*:', text)))
        return not keys.isdisjoint(TEXT_NAMES | LABEL_NAMES)
    lines = [re.split("[,;|\t]", line) for line in text.splitlines() if line.strip()]
    rows = [[normalize_cell(cell.strip('"')) for cell in cells] for cells in lines if len(cells) > 1]
    if not rows:
        return False
    header = set(rows[0])
    if header & {*LABEL_NAMES, *BOOLEAN_NAMES} and header & ALL_TEXT_NAMES:
        return True
    labeled_row_count = sum(not {row[0], row[-1]}.isdisjoint({*LABEL_WORDS, "0", "1"}) for row in rows)
    return 2 * labeled_row_count > max(2, len(lines))
