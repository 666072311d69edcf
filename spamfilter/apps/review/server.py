"""The Flask application, and its server on loopback."""

import logging
import mimetypes
import threading
import webbrowser
from collections.abc import Callable
from datetime import datetime
from typing import Any

from flask import Flask, Response, render_template, request
from jinja2 import ChoiceLoader, PackageLoader, StrictUndefined
from msgspec import ValidationError
from waitress.server import create_server
from werkzeug.exceptions import HTTPException

from spamfilter.apps.review import explain_routes, model_routes, queue_routes
from spamfilter.apps.review.context import EXTENSION_NAME, ReviewContext
from spamfilter.apps.review.memory import configure_allocator
from spamfilter.apps.review.security import LOOPBACK_ADDRESS, AccessGuard
from spamfilter.bayes.formulas import compute_probability
from spamfilter.errors import NoModelError, SpamfilterError
from spamfilter.report.html import create_environment

THREAD_COUNT = 8  # above a browser's six connections, so that no request waits for a slow one
MAX_REQUEST_BYTES = 8 * explain_routes.MAX_EDITABLE_BYTES  # JSON takes up to six bytes for one


def create_application(context: ReviewContext) -> Flask:
    # The registry of Windows may have other types, and a browser runs no module that has a wrong one.
    mimetypes.add_type("text/javascript", ".js")
    mimetypes.add_type("image/svg+xml", ".svg")
    application = Flask(__name__)
    application.extensions[EXTENSION_NAME] = context
    report_environment = create_environment()
    application.jinja_options = {"undefined": StrictUndefined}
    application.jinja_loader = ChoiceLoader([PackageLoader(__package__), PackageLoader("spamfilter.report")])
    application.jinja_env.filters |= report_environment.filters | TEMPLATE_FILTERS
    application.jinja_env.globals |= report_environment.globals | {"context": context}
    for module in (queue_routes, explain_routes, model_routes):
        application.register_blueprint(module.blueprint)
    application.add_url_rule("/style.css", "render_stylesheet", _render_stylesheet)
    for error_type in (SpamfilterError, ValidationError, UnicodeError, OSError, HTTPException):
        application.register_error_handler(error_type, _render_error)
    return application


def serve_page(
    context: ReviewContext, port: int, opens_browser: bool, report_url: Callable[[str], object]
) -> None:
    """Serve until interrupted. With a `port` of 0, the system chooses one."""
    configure_allocator()
    guard = AccessGuard(create_application(context))
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    try:
        server: Any = create_server(
            guard,
            host=LOOPBACK_ADDRESS,
            port=port,
            threads=THREAD_COUNT,
            max_request_body_size=MAX_REQUEST_BYTES,
        )
    except OSError as error:
        raise SpamfilterError(
            f"cannot listen on port {port} ({error.strerror}); omit or change --port"
        ) from None
    origin = f"http://{LOOPBACK_ADDRESS}:{server.effective_port}"
    report_url(f"{origin}/{guard.token}/")
    if opens_browser:  # in a thread, since a text browser does not return
        launch_url = f"{origin}/{guard.create_launch_token()}/"
        threading.Thread(target=webbrowser.open, args=[launch_url], daemon=True).start()
    server.run()


def _render_stylesheet() -> Response:
    return Response(render_template("style.css"), mimetype="text/css")


def _render_error(error: Exception) -> Response:
    """Describe `error` as text for a script, or else as a page."""
    message, status = _format_sentence(error), 400 if isinstance(error, ValueError) else 409
    if isinstance(error, HTTPException):
        message, status = str(error.description), error.code or status
    if request.path.startswith("/api/"):
        return Response(message, status, mimetype="text/plain")
    has_no_model = isinstance(error, NoModelError)
    page = render_template("error.html", message=message, has_no_model=has_no_model)
    return Response(page, 200 if has_no_model else status)


def _format_sentence(error: object) -> str:
    """Format the message of `error` as a sentence. A leading path or name keeps its case."""
    text = str(error).rstrip(".")
    return f"{text[:1].upper() + text[1:] if text.partition(' ')[0].isalpha() else text}."


def _format_time(iso_time: str, with_clock: bool = False, with_year: bool = True) -> str:
    time = datetime.fromisoformat(iso_time).astimezone()
    year = f" {time.year}" if with_year and time.year != datetime.now().year else ""
    return f"{time.day} {time:%b}{year}" + f", {time:%H:%M}" * with_clock


TEMPLATE_FILTERS: dict[str, Any] = {
    "compute_probability": compute_probability,
    "format_integer": "{:,}".format,
    "format_sentence": _format_sentence,
    "format_time": _format_time,
}
