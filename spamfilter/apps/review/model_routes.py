"""The routes of the Words, Statistics and Allowlist screens."""

import math
import re

from flask import Blueprint, render_template, request
from msgspec import Struct, convert

from spamfilter.apps.imap.statistics import WeekStatistics
from spamfilter.apps.review.context import get_context
from spamfilter.apps.review.memory import run_scan
from spamfilter.errors import SettingError

TOP_WORDS_PER_CLASS = 20
MAX_FOUND_WORDS = 50
MAX_CHART_WEEKS = 26
# A name with its address, as copied from a mail program, or else a word.
ALLOWLIST_ENTRY = re.compile(r'(?:"[^"]*"|[^,;<@"]){0,200}+<[^>]*>|[^\s,;]+')

blueprint = Blueprint("model", __name__)


class AllowlistRequest(Struct):
    entries: str  # separated by whitespace or commas
    remove: bool = False


@blueprint.get("/words")
def show_words() -> str:
    return render_template("words.html", summary=get_context().spam_filter.summary())


@blueprint.get("/api/words")
def list_words() -> str:
    """Render the tokens that match `query`, or without one the strongest words of each class."""
    context = get_context()
    if query := request.args.get("query", "").strip():
        words = run_scan(context.spam_filter.search_words, query, MAX_FOUND_WORDS)
        return render_template("word_list.html", words=words, query=query, log=math.log)
    revision = context.spam_filter.metadata.revision
    if context.top_words[0] != revision or not context.top_words[1]:
        context.top_words = revision, run_scan(context.spam_filter.top_words, TOP_WORDS_PER_CLASS)
    return render_template("word_list.html", words=context.top_words[1], query="", log=math.log)


@blueprint.get("/api/word")
def show_word() -> str:
    token, alpha = request.args["token"], request.args.get("alpha", type=float)
    reports = run_scan(get_context().spam_filter.describe_word, token, alpha)
    return render_template("word.html", token=token, reports=reports)


@blueprint.get("/statistics")
def show_statistics() -> str:
    context = get_context()
    weeks = _merge_weeks([week for service in context.services for week in service.get_weekly_statistics()])
    return render_template(
        "statistics.html",
        weeks=weeks,
        chart_weeks=weeks[-MAX_CHART_WEEKS:],
        sum_outcomes=_sum_outcomes,
        summary=context.spam_filter.summary(),
    )


@blueprint.get("/allowlist")
def show_allowlist() -> str:
    return render_template("allowlist.html", entries=get_context().spam_filter.get_allowlist())


@blueprint.post("/api/allowlist")
def edit_allowlist() -> str:
    spam_filter, body = get_context().spam_filter, convert(request.get_json(), AllowlistRequest)
    if not (entries := ALLOWLIST_ENTRY.findall(body.entries)):
        raise SettingError("type an address, or a domain as in @example.org")
    spam_filter.allow(entries, remove=body.remove)
    return render_template("allowlist_entries.html", entries=spam_filter.get_allowlist())


def _merge_weeks(weeks: list[WeekStatistics]) -> list[WeekStatistics]:
    """Sum the rows of several accounts by week, oldest first."""
    return [
        WeekStatistics(date, *map(sum, zip(*(week[1:] for week in weeks if week.week == date), strict=True)))
        for date in sorted({week.week for week in weeks})
    ]


def _sum_outcomes(weeks: list[WeekStatistics], outcomes: list[str]) -> list[int]:
    return [sum(getattr(week, outcome) for outcome in outcomes) for week in weeks]
