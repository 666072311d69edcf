"""Verdict headers for mail in delivery: `headers` is pure, and `pipeline` does the input and output."""
