"""Count the verdicts and the user's corrections of them by week."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from datetime import date, datetime, timedelta
from typing import NamedTuple

from spamfilter.apps.imap.events import MailEvent
from spamfilter.mail.raw import Label


class WeekStatistics(NamedTuple):
    """The mail that was classified in one week. The field names are documented JSON keys."""

    week: str  # the ISO date of its Monday, in local time
    delivered: int = 0
    unsure: int = 0
    junked: int = 0
    missed: int = 0  # of the delivered and the unsure, corrected to spam
    rescued: int = 0  # of the junked, corrected to ham


def compute_weekly_statistics(events: Iterable[MailEvent]) -> list[WeekStatistics]:
    """Return every week from the first verdict to the last. `events` must be oldest first."""
    verdicts: dict[tuple[str, str], MailEvent] = {}
    corrections: dict[tuple[str, str], Label | None] = {}
    for event in events:
        message = (event.account_name, event.key)
        if event.decision:
            verdicts[message] = event
        elif event.action == "learned" and event.is_correction:
            corrections[message] = event.label
        elif event.action == "unlearned":
            label, is_correction = event.previous_label or (None, False)
            corrections[message] = label if is_correction else None

    counts: dict[date, Counter[str]] = defaultdict(Counter)
    for message, event in verdicts.items():
        counts[_get_monday(event)].update(_list_outcomes(event, corrections.get(message)))
    if not counts:
        return []
    mondays = [min(counts) + timedelta(days) for days in range(0, (max(counts) - min(counts)).days + 1, 7)]
    return [WeekStatistics(monday.isoformat(), **counts[monday]) for monday in mondays]


def _get_monday(event: MailEvent) -> date:
    day = datetime.fromisoformat(event.run_time).astimezone().date()
    return day - timedelta(day.weekday())


def _list_outcomes(event: MailEvent, correction: Label | None) -> list[str]:
    if event.is_junked:
        return ["junked", "rescued"] if correction == "ham" else ["junked"]
    outcome = "unsure" if event.decision == "unsure" else "delivered"
    return [outcome, "missed"] if correction == "spam" else [outcome]
