"""Formatting of verdicts, words and evaluations. Mail is untrusted text, so every output escapes it."""
