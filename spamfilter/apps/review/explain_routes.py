"""The routes of the Explain screen. Messages travel as text, with undecodable bytes as lone surrogates."""

import os
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

from flask import Blueprint, current_app, render_template, request
from msgspec import Struct, convert
from werkzeug.utils import secure_filename

from spamfilter.apps.review.context import get_context
from spamfilter.errors import LimitError, SourceError
from spamfilter.explanation import Reason
from spamfilter.mail.raw import Mail
from spamfilter.paths import get_bundled_path
from spamfilter.report.html import build_explanation_view
from spamfilter.sources import read

MAX_EDITABLE_MEGABYTES = 10
MAX_EDITABLE_BYTES = MAX_EDITABLE_MEGABYTES * 2**20
TOO_LARGE_ERROR = (
    f"the message is larger than {MAX_EDITABLE_MEGABYTES} MB, the limit of this editor;"
    " `spamfilter explain FILE --html PAGE` takes larger ones"
)
EXAMPLE_PATH = "data/samples/1-prize.eml"
MAX_FILENAME_CHARACTERS = 100

blueprint = Blueprint("explain", __name__)


class ExplanationRequest(Struct):
    text: str
    without: list[str] = []
    alpha: float | None = None


@blueprint.get("/explain")
def show_editor() -> str:
    for name in ("product.html", "explanation_macros.html"):  # compiled now, so that the first edit is fast
        current_app.jinja_env.get_template(name)
    return render_template(
        "explain.html",
        model_alpha=get_context().spam_filter.metadata.settings.alpha,
        max_bytes=MAX_EDITABLE_BYTES,
        too_large_error=TOO_LARGE_ERROR,
    )


@blueprint.post("/api/explanation")
def explain_text() -> str:
    body = convert(request.get_json(), ExplanationRequest)
    raw = _check_size(body.text.encode(errors="surrogateescape"))
    explanation = get_context().spam_filter.explain(Mail(raw), without=body.without, alpha=body.alpha)
    return render_template(
        "product.html",
        view=build_explanation_view(explanation),
        without=body.without,
        build_selector=_build_selector,
    )


@blueprint.get("/api/text")
def get_text() -> dict[str, str]:
    """Return the message of the item `key`, or without a key the bundled example."""
    if key := request.args.get("key"):
        queue = get_context().queue
        return _decode_message(queue.load_mail(queue.find_item(key)).raw)
    return _decode_message(get_bundled_path(EXAMPLE_PATH).read_bytes())


@blueprint.post("/api/text")
def read_dropped_file() -> dict[str, str]:
    """Return the one message in the posted file, which is read as the commands read a SOURCE."""
    if (request.content_length or 0) > MAX_EDITABLE_BYTES:
        raise LimitError(TOO_LARGE_ERROR)
    filename = secure_filename(request.args.get("name", ""))[-MAX_FILENAME_CHARACTERS:] or "message"
    with TemporaryDirectory(prefix="spamfilter-") as directory:
        path = Path(directory, filename)
        path.write_bytes(request.get_data())
        try:
            mails = list(islice(read(path), 2))
        except SourceError as error:
            raise SourceError(str(error).replace(directory.replace(os.sep, "/") + "/", "")) from None
    if len(mails) > 1:
        raise SourceError(f"{filename} has several messages; `spamfilter review FILE` opens them all")
    if not mails or not mails[0].raw.strip():
        raise SourceError(f"{filename}: {(mails and mails[0].refusal) or 'it has no message'}")
    return _decode_message(mails[0].raw)


def _decode_message(raw: bytes) -> dict[str, str]:
    return {"text": _check_size(raw).decode(errors="surrogateescape")}


def _check_size(raw: bytes) -> bytes:
    if len(raw) > MAX_EDITABLE_BYTES:
        raise LimitError(TOO_LARGE_ERROR)
    return raw


def _build_selector(reason: Reason) -> str:
    """Return a `without` selector for `reason`. Unlike the reason's number, it survives an edit."""
    return f'"{reason.text}"' if reason.kind in ("passage", "word") else reason.kind
