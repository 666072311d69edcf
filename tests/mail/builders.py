"""Build raw messages, and extract their words."""

from base64 import encodebytes

from spamfilter.mail.message import parse_message
from spamfilter.tokens.normalization import normalize_words

HTML_HEADER = "Content-Type: text/html\n\n"


def extract_words(raw):
    message = parse_message(raw.encode() if isinstance(raw, str) else raw)
    return normalize_words(message.text).decode().split()


def build_multipart(subtype, *parts):
    body = "".join(f"--{subtype}\n{part}\n" for part in parts)
    return f'Content-Type: multipart/{subtype}; boundary="{subtype}"\n\n{body}--{subtype}--\n'


def build_base64_part(content_type, body):
    return f"Content-Type: {content_type}\nContent-Transfer-Encoding: base64\n\n{encodebytes(body).decode()}"
