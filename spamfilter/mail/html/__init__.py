"""Extraction of the visible text and links of an HTML part."""
