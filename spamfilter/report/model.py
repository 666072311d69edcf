"""Terminal output of the `info`, `users` and `learned` commands."""

from collections.abc import Sequence

from spamfilter.bayes.methods import METHODS, WeightedMethod
from spamfilter.inspection.samples import Learned
from spamfilter.inspection.summary import ModelSummary
from spamfilter.report.terminal import (
    abbreviate_id,
    format_count,
    format_heading,
    format_number,
    format_table,
    sanitize_text,
)
from spamfilter.report.verdicts import format_sender_and_subject
from spamfilter.shell import quote_argument
from spamfilter.training.users import User

SAMPLE_HEADING = f"{'id':8}  {'learned':10}  {'as':4}  {'trust':>5}  {'weight':>6}  sender and subject"


def format_model_summary(summary: ModelSummary) -> str:
    limitation = f"{'for study only' if summary['ready'] else 'no'}: {summary['reason']}"
    size_limit = (
        f" of {summary['ledger_mb']:g}" if isinstance(METHODS[summary["method"]], WeightedMethod) else ""
    )
    spam_threshold = format_number(summary["spam_odds"])
    rows = [
        ["model", sanitize_text(summary["path"])],
        ["method", f"{summary['method']}, alpha {summary['alpha']:g}"],
        ["learned", f"{summary['ham']:,} ham, {summary['spam']:,} spam"],
        ["doubts", format_count(summary["doubts"], "suspect label")],
        ["vocabulary", f"{summary['vocabulary']:,} tokens"],
        ["training set", f"{summary['ledger_used_mb']:.1f}{size_limit} MB"],
        ["cost", f"one good message lost is as bad as {summary['cost']:g} spams"],
        ["thresholds", f"spam from odds of {spam_threshold}, ham up to {summary['ham_odds']:g}"],
        ["ready", "yes" if summary["live"] else limitation],
    ]
    if summary["site_user"]:
        rows.insert(-1, ["site user", f"{sanitize_text(summary['site_user'])} trains for all users"])
    if "user" in summary:
        user_counts = (
            f"{summary['own_ham']:,} and {summary['own_spam']:,} by {sanitize_text(summary['user'])}"
        )
        rows.insert(3, ["of those", user_counts])
    return "\n".join(format_table(rows, "<<"))


def format_user_table(users: list[User]) -> str:
    if not users:
        return "No user has trained this model; all of its samples are shared."
    rows = [format_heading("user", "ham", "spam", "corrections", "last trained")]
    for user in users:
        counts = (f"{count:,}" for count in (user.ham, user.spam, user.corrections))
        rows.append([sanitize_text(user.name), *counts, f"{user.last_taught.astimezone():%Y-%m-%d}"])
    return "\n".join(format_table(rows, "<>>><"))


def format_sample_table(samples: Sequence[Learned]) -> list[str]:
    return [SAMPLE_HEADING, *map(_format_sample, samples)] if samples else []


def format_suspect_label_hint(suspect_samples: Sequence[Learned], options: Sequence[str]) -> list[str]:
    """Format the commands, with `options` appended, that resolve the first of `suspect_samples`."""
    if not suspect_samples:
        return ["No message looks misfiled."]
    message_id, label = abbreviate_id(suspect_samples[0].id), suspect_samples[0].label
    opposite_label = "spam" if label == "ham" else "ham"
    arguments = " ".join([message_id, *(sanitize_text(quote_argument(option)) for option in options)])
    suspect_count = format_count(len(suspect_samples), "suspect label")
    return [
        f"\n{suspect_count}. Such a sample has little weight until you resolve it, as in:",
        f"  it is misfiled:  spamfilter train --{opposite_label}-id {arguments}",
        f"  it is {label + ':':10} spamfilter train --{label}-id {arguments}",
        f"  leave it out:    spamfilter forget --id {arguments}",
    ]


def _format_sample(sample: Learned) -> str:
    date = f"{sample.learned_at.astimezone():%Y-%m-%d}" if sample.learned_at else "-"
    confidence = "sure" if sample.correction else f"{sample.trust:.0%}"
    description = format_sender_and_subject(sample.sender, sample.subject)
    if sample.user:
        description += f"  (trained by {sanitize_text(sample.user)})"
    statistics = f"{sample.label:4}  {confidence:>5}  {sample.weight:6.2f}"
    return f"{abbreviate_id(sample.id)}  {date:10}  {statistics}  {description}".rstrip()
