"""A training sample as a message to explain. Only its normalized text, sender and subject are stored."""

from spamfilter.mail.message import ParsedMessage, parse_message
from spamfilter.mail.raw import Mail
from spamfilter.model.samples import TrainingSample
from spamfilter.tokens.document import Document, build_document
from spamfilter.tokens.feature_set import FeatureSet
from spamfilter.tokens.fields import split_normalized_text


def restore_document(sample: TrainingSample, feature_set: FeatureSet) -> tuple[Document, ParsedMessage]:
    """Return a document with the tokens of `sample`, and a message whose text is its normalized body."""
    parts = split_normalized_text(sample.normalized_text)
    body, subject = (line[1:].decode(errors="replace") for line in (parts.body_line, parts.subject_line))
    if feature_set.normalize(sample.subject) == parts.subject_line[1:]:
        subject = sample.subject
    # Excerpts find words by their offsets after normalization, which may add spaces a second time.
    body_line, subject_line = (b"\t" + feature_set.normalize(text) for text in (body, subject))
    normalized_text = parts._replace(body_line=body_line, subject_line=subject_line).join_lines()
    raw = f"From: {' '.join(sample.sender.split())}\nSubject: -\n\n-".encode(errors="replace")
    document = build_document(Mail(raw, sample.message_id), feature_set)._replace(
        message_id=sample.message_id, sender=sample.sender, subject=subject, normalized_text=normalized_text
    )
    return document, parse_message(raw)._replace(text=body)
