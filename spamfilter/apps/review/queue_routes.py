"""The routes of the Review screen."""

from collections import Counter
from typing import Any

from flask import Blueprint, render_template, request
from msgspec import Struct, convert

from spamfilter.apps.review.context import get_context
from spamfilter.apps.review.items import Item
from spamfilter.apps.review.queue import VIEWS, Answer
from spamfilter.errors import SettingError, SpamfilterError
from spamfilter.mail.raw import Label
from spamfilter.report.html import build_explanation_view
from spamfilter.report.terminal import sanitize_text

PAGE_SIZE = 50  # rows
MAX_NOTICE_SUBJECT_CHARACTERS = 50
# The page waits this long for an answer, which may clear the next message. An IMAP answer is always slower.
ANSWER_WAIT_MILLISECONDS = 40

blueprint = Blueprint("queue", __name__)


class AnswerRequest(Struct):
    key: str
    label: Label


class UndoRequest(Struct):
    number: int


@blueprint.get("/")
def show_review() -> str:
    queue = get_context().queue
    queue.refresh_items(scans_samples=False)
    if not queue.list_pending():  # otherwise the suspect samples, which come last, can wait
        queue.refresh_items()
    has_history = bool(queue.list_history())
    views = {name: view for name, view in VIEWS.items() if has_history or name in ("queue", "samples")}
    return render_template(
        "review.html",
        views=views,
        undo_number=_get_undo_number(),
        page_size=PAGE_SIZE,
        answer_wait=0 if get_context().services else ANSWER_WAIT_MILLISECONDS,
    )


@blueprint.get("/api/items")
def list_items() -> str:
    """Render the rows of a view. With `rescore`, first read the items again and score the queue."""
    queue, view_name, warning = get_context().queue, request.args.get("view", "queue"), ""
    if view_name not in VIEWS:
        raise SettingError(f"view must be one of {', '.join(VIEWS)}, got {view_name!r}")
    if "rescore" in request.args:
        queue.refresh_items()
        try:
            queue.rescore_items()
        except SpamfilterError as error:  # the rows need no connection
            warning = str(error)
    query = request.args.get("query", "")
    items = VIEWS[view_name].list_items(queue, query)
    return render_template(
        "items.html",
        items=items[: request.args.get("limit", PAGE_SIZE, int)],
        item_count=len(items),
        concern_counts=Counter(item.concern for item in items),
        cleared_count=len(queue.list_cleared()),
        view_name=view_name,
        query=query,
        warning=warning,
    )


@blueprint.get("/api/message")
def show_message() -> str:
    return _render_item(get_context().queue.find_item(request.args["key"]))


@blueprint.get("/api/next")
def show_next_message() -> str:
    """Render the first item from `start` on that needs an answer, but none of `skip`."""
    queue, start_key = get_context().queue, request.args.get("start", "")
    skipped_keys = request.args.getlist("skip")
    try:
        item = queue.select_next(start_key, skipped_keys)
    except SpamfilterError as error:
        pending = [item for item in queue.list_pending() if item.key not in skipped_keys]
        if not pending:
            raise
        return _render_item(next((item for item in pending if item.key == start_key), pending[0]), error)
    return _render_item(item) if item else render_template("empty_queue.html")


@blueprint.post("/api/answer")
def apply_answer() -> dict[str, Any]:
    body = convert(request.get_json(), AnswerRequest)
    answer = get_context().queue.apply_answer(body.key, body.label)
    move = f" and moved to {answer.change.target_mailbox}" if answer.change.target_mailbox else ""
    return _build_result(answer, f"Trained as {answer.label}{move}")


@blueprint.post("/api/undo")
def undo_answer() -> dict[str, Any]:
    result = get_context().queue.undo_answer(convert(request.get_json(), UndoRequest).number)
    if not result:
        return {"notice": "That answer is no longer the last one.", "undo_number": _get_undo_number()}
    answer, is_reverted = result
    return _build_result(answer, "Undone" if is_reverted else "Not undone, since its label has changed")


def _render_item(item: Item, error: SpamfilterError | None = None) -> str:
    """Render `item`. If its message is unavailable, render the `error` and the verdict as it was given."""
    view = None
    try:
        if not error:
            view = build_explanation_view(get_context().queue.explain_item(item))
    except SpamfilterError as explanation_error:
        error = explanation_error
    return render_template("message.html", item=item, view=view, error=error)


def _build_result(answer: Answer, action: str) -> dict[str, Any]:
    subject = sanitize_text(answer.item.subject, MAX_NOTICE_SUBJECT_CHARACTERS) or "(no subject)"
    return {"key": answer.item.key, "notice": f"{action}: “{subject}”", "undo_number": _get_undo_number()}


def _get_undo_number() -> int | None:
    answers = get_context().queue.answers
    return answers[-1].number if answers else None
