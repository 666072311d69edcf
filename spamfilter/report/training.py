"""Terminal output of the `train` command."""

from collections.abc import Iterator

from spamfilter.classification import Verdict
from spamfilter.report.terminal import format_count, format_odds, sanitize_text
from spamfilter.report.verdicts import format_message_name
from spamfilter.sources import ReadStatistics
lazy from spamfilter.inspection.summary import ModelSummary
lazy from spamfilter.training.operations import TrainingResult

MAX_LISTED_LINES = 25


def format_source_counts(statistics: ReadStatistics) -> Iterator[str]:
    yield from _truncate_lines(
        [
            f"took {count:,} {label or 'unlabeled'} from {sanitize_text(location)}"
            for (location, label), count in statistics.accepted.items()
        ]
    )
    yield from format_skip_counts(statistics)


def format_skip_counts(statistics: ReadStatistics) -> Iterator[str]:
    skipped = statistics.skipped.items()
    lines = [
        f"skipped {count:,} in {sanitize_text(location)}: {reason}" for (location, reason), count in skipped
    ]
    yield from _truncate_lines(lines)
    yield from _truncate_lines(
        [
            sanitize_text(f"ignored columns of {path}: {columns}; if one is the subject, name it 'subject'")
            for path, columns in statistics.ignored_columns.items()
        ]
    )


def format_rejections(result: TrainingResult) -> Iterator[str]:
    yield from _truncate_lines(
        [sanitize_text(f"refused {source}: {reason}") for source, reason in result.refused]
    )


def format_training_result(result: TrainingResult) -> Iterator[str]:
    duplicates = f"; {result.known:,} already learned or repeated" if result.known else ""
    relabeled = f"{format_count(result.moved, 'label')} changed"
    yield f"Learned {result.ham:,} ham and {result.spam:,} spam; {relabeled}{duplicates}."
    if result.contradicted:
        messages = format_count(result.contradicted, "message")
        yield f"{messages} came as both ham and spam; ham holds, unless a correction says spam."
    if result.confirmed:
        yield f"{format_count(result.confirmed, 'label')} confirmed."
    if result.overruled:
        messages = format_count(result.overruled, "message")
        yield f"{messages} kept the other label, which a correction had given; --sure overrules that."
    yield from format_evictions(result)


def format_suspect_count(summary: ModelSummary) -> Iterator[str]:
    if summary["doubts"]:
        yield f"It has {format_count(summary['doubts'], 'suspect label')}; see `spamfilter learned --doubts`."


def format_evictions(result: TrainingResult) -> Iterator[str]:
    if result.left:
        samples = format_count(result.left, "sample")
        yield f"The training set is full: {samples} evicted, those that the model needs least."


def format_correction(before: Verdict, after: Verdict) -> str:
    old_odds, new_odds = (
        f"{format_odds(verdict.log_odds)} ({verdict.verdict})" for verdict in (before, after)
    )
    return f"odds before {old_odds}, after {new_odds}: {format_message_name(after)}"


def format_readiness(summary: ModelSummary) -> str:
    size = f"{sanitize_text(summary['path'])} has {summary['ham']:,} ham and {summary['spam']:,} spam"
    if summary["live"]:
        return f"{size}, and is ready."
    limitation = "For study only" if summary["ready"] else "Verdicts are unsure for now"
    return f"{size}.\n{limitation}: {summary['reason']}."


def _truncate_lines(lines: list[str]) -> list[str]:
    omitted_count = len(lines) - MAX_LISTED_LINES
    return (
        lines if omitted_count <= 1 else [*lines[:MAX_LISTED_LINES], f"and {omitted_count:,} more like these"]
    )
