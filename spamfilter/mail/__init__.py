"""Parsing of raw messages (RFC 5322) into headers and the text that a mail client displays."""
