"""The mathematics: formulas, token counts and sample weights. No module here parses mail."""
