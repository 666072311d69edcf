"""Feature extraction: message to normalized text, to tokens, to a document-term matrix."""
