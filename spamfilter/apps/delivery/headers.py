"""Verdict headers, with SpamAssassin's names and score scale.

The message is never parsed and serialized again: incoming verdict headers and a byte-order mark are removed,
ours are prepended, and every other byte is preserved. Our headers are short lines of printable ASCII.
"""

import math
import re
from base64 import b64encode
from codecs import BOM_UTF8
from typing import NamedTuple, Self

from spamfilter.classification import HAM_THRESHOLD_ODDS, Verdict, compute_spam_threshold_odds
from spamfilter.explanation import Explanation, Reason
from spamfilter.report.terminal import format_odds, format_percent, sanitize_text

REQUIRED_SCORE = 5.0
MIN_SCORE, MAX_SCORE = -5.0, 9.9  # servers are commonly configured to reject from 10 or 15
MAX_REPORTED_REASONS = 7
MAX_QUOTED_WORDS = 3
QUOTED_KINDS = ("passage", "word")
MAX_ENCODED_WORD_BYTES = 45  # fits the 75 characters that RFC 2047 allows

# An mbox "From " line must stay first, and an indented line would continue our last header.
PREAMBLE = re.compile(rb"(?:From (?![ \t]*+:).*+\n)?(?:[ \t].*+\n)*+")
EMPTY_LINE = re.compile(rb"\n\r?\n")
VERDICT_HEADER = re.compile(
    rb"^x-(?:spam(?:[-_][!-9;-~]*+)?|bogosity)[ \t]*+:.*+\n?(?:[ \t].*+\n?)*+", re.I | re.M
)


class Rating(NamedTuple):
    """A verdict with its score, as reported to mail software."""

    verdict: Verdict
    score: float
    factor_lines: tuple[str, ...] = ()  # the prior odds, each factor, and the final odds

    @classmethod
    def from_verdict(cls, verdict: Verdict, spam_threshold_odds: float) -> Self:
        return cls(verdict, compute_score(verdict, spam_threshold_odds))

    @classmethod
    def from_explanation(cls, explanation: Explanation) -> Self:
        score = compute_score(explanation.verdict, compute_spam_threshold_odds(explanation.metadata))
        return cls(explanation.verdict, score, _format_factors(explanation))

    @classmethod
    def from_failure(cls, reason: str) -> Self:
        return cls(Verdict("-", "unsure", 0.0, reason), 0.0)

    @property
    def is_spam(self) -> bool:
        return self.verdict.verdict == "spam"

    @property
    def symbol(self) -> str:
        # Not BAYES_…, since users' rules often match "yes" anywhere in the status.
        return f"SPAMFILTER_{self.verdict.verdict.upper()}"

    def format_status(self) -> str:
        probability = min(max(self.verdict.probability, 0.0001), 0.9999)
        return (
            f"{'Yes' if self.is_spam else 'No'}, score={self.score:.1f} required={REQUIRED_SCORE}"
            f" tests={self.symbol} probability={probability:.4f}"
        )

    def format_report(self) -> list[str]:
        if self.verdict.reason:
            summary = _encode_header_text(self.verdict.reason)
        else:
            summary = f"the probability of spam is {format_percent(self.verdict.probability)}"
        return [f"{self.verdict.verdict}: {summary}", *self.factor_lines]


def compute_score(verdict: Verdict, spam_threshold_odds: float) -> float:
    """Map `verdict` to 0 at the ham threshold and 5 at `spam_threshold_odds`, then add a point per decade.

    >>> [compute_score(Verdict("-", decision, math.log(odds)), 50) for decision, odds in
    ...  [("ham", 0.25), ("unsure", 49.9), ("spam", 50), ("spam", 5000), ("spam", 1e30)]]
    [0.0, 4.9, 5.0, 7.0, 9.9]
    """
    if verdict.reason:  # unreliable odds must trigger no rule, however low its threshold
        return 0.0
    excess_log_odds = verdict.log_odds - math.log(spam_threshold_odds)
    if verdict.verdict == "spam":
        return round(min(REQUIRED_SCORE + max(excess_log_odds, 0) / math.log(10), MAX_SCORE), 1)
    score = REQUIRED_SCORE * (1 + excess_log_odds / math.log(spam_threshold_odds / HAM_THRESHOLD_ODDS))
    return round(min(max(score, MIN_SCORE), REQUIRED_SCORE - 0.1), 1) or 0.0  # never "-0.0"


def add_verdict_headers(raw: bytes, rating: Rating) -> tuple[bytes, bytes]:
    """Replace the verdict headers of `raw`. Return the header section, with its empty line, and the body."""
    raw = raw.removeprefix(BOM_UTF8)  # below our headers, it would corrupt the name of the next one
    separator = re.match(rb"\r?\n", raw) or EMPTY_LINE.search(raw)
    body_offset = separator.end() if separator else len(raw)
    header_offset = preamble.end() if (preamble := PREAMBLE.match(raw, 0, body_offset)) else 0
    original_headers = raw[header_offset:body_offset]
    lines = ["X-Spam-Flag: YES"] if rating.is_spam else []  # some programs treat even "NO" as spam
    lines.append(f"X-Spam-Status: {rating.format_status()}")
    lines.append("X-Spam-Report: " + "\n\t".join(rating.format_report()))
    if original_headers.startswith((b" ", b"\t")):  # the whole message is one unterminated, indented line
        lines.append("")
    uses_crlf = original_headers.startswith(b"\r\n", max(original_headers.find(b"\n") - 1, 0))
    new_headers = "\n".join([*lines, ""]).replace("\n", "\r\n" if uses_crlf else "\n").encode("ascii")
    return raw[:header_offset] + new_headers + VERDICT_HEADER.sub(b"", original_headers), raw[body_offset:]


def _format_factors(explanation: Explanation) -> tuple[str, ...]:
    """List the strongest reasons by kind. Headers are logged, bounced and filtered, so they quote little."""
    if not explanation.reasons:
        return ()
    candidates = [reason for reason in explanation.reasons if reason.kind != "rest"]
    strongest = sorted(candidates, key=lambda reason: -abs(reason.log_factor))[:MAX_REPORTED_REASONS]
    quoted = [reason for reason in strongest if reason.kind in QUOTED_KINDS][:MAX_QUOTED_WORDS]
    factors = [
        (reason.log_factor, _describe_reason(reason, may_quote=reason in quoted))
        for reason in candidates
        if reason in strongest
    ]
    if remainder := [reason.log_factor for reason in explanation.reasons if reason not in strongest]:
        factors.append((sum(remainder), "all the rest"))
    return (
        f"  {format_odds(math.log(explanation.prior_odds)):9} prior odds",
        *(f"x {format_odds(log_factor):9} {description}" for log_factor, description in factors),
        f"= {format_odds(explanation.verdict.log_odds):9} final odds",
    )


def _describe_reason(reason: Reason, may_quote: bool) -> str:
    """Name `reason`, by one keyword if `may_quote`. A keyword is never a number, which might be a secret."""
    if reason.kind not in QUOTED_KINDS:
        return f"the {reason.name}"
    if not may_quote or not (keyword := reason.find_keyword()):
        return f"a {reason.kind}"
    return f"{'a passage with ' if reason.kind == 'passage' else ''}the word {_encode_header_text(keyword)}"


def _encode_header_text(text: str) -> str:
    """Encode `text` so that it cannot escape its header, even after a mail client decodes it.

    >>> _encode_header_text("a\\r\\nBcc: b"), _encode_header_text("приз")
    ('a  Bcc: b', '=?utf-8?b?0L/RgNC40Lc=?=')
    """
    text = sanitize_text(text)
    if text.isascii() and "=?" not in text:
        return text
    truncated = text.encode()[:MAX_ENCODED_WORD_BYTES].decode(errors="ignore")  # at a character boundary
    return f"=?utf-8?b?{b64encode(truncated.encode()).decode()}?="
