"""The jobs that a worker runs: classify or train as the request's user. Log lines quote no mail."""

import os
from contextlib import suppress
from typing import NamedTuple, Self

from spamfilter.apps.delivery.headers import Rating
from spamfilter.apps.delivery.pipeline import rate_message
from spamfilter.apps.spamd import protocol
from spamfilter.apps.spamd.monitoring import CounterEvent
from spamfilter.apps.spamd.protocol import Request, RequestError
from spamfilter.apps.spamd.resource_limits import limit_resources
from spamfilter.errors import ModelError, NoModelError, SettingError
from spamfilter.filter import Filter
from spamfilter.report.terminal import sanitize_text
from spamfilter.sources.rejection import diagnose_single_message

LIMIT_EXCEEDED_REASON = "the message could not be read within the server's limits"
MAX_LOGGED_USER_CHARACTERS = 64


class Response(NamedTuple):
    reply: bytes
    log_line: str = ""
    event: CounterEvent | None = None
    is_refit_due: bool = False

    @classmethod
    def from_error(cls, error: RequestError) -> Self:
        return cls(error.format_reply(), f"refused: {error}", CounterEvent("refusals", str(error.code)))


READY_RESPONSE = Response(b"ready")


def handle_request(request: Request, site_filter: Filter) -> Response:
    try:
        raw = request.decode_message()
        if request.verb == "TELL":
            response = _handle_tell(_select_training_filter(request, site_filter), request, raw)
            return response._replace(is_refit_due=_is_refit_due(site_filter))
        with suppress(NoModelError):
            site_filter.open()  # may migrate or recover the model, which the limits must not interrupt
        with limit_resources(len(raw)):
            rating = rate_message(site_filter, raw, request.verb in protocol.EXPLAINING_VERBS, request.user)
            return _build_verdict_response(request, raw, rating)
    except RequestError as error:
        return Response.from_error(error)
    except ModelError as error:  # names the model's path, which is for the log and not for clients
        response = Response.from_error(RequestError("the model cannot be used", os.EX_TEMPFAIL))
        return response._replace(log_line=f"refused: {error}")


def handle_worker_failure(request: Request, _: Filter) -> Response:
    """Respond `unsure` to a `request` whose worker died. Deferring it would repeat until it bounced."""
    if request.verb == "TELL":
        return Response.from_error(RequestError(LIMIT_EXCEEDED_REASON, os.EX_TEMPFAIL))
    raw = request.decode_message()
    with limit_resources(len(raw)):
        return _build_verdict_response(request, raw, Rating.from_failure(LIMIT_EXCEEDED_REASON))


def check_readiness(site_filter: Filter) -> Response:
    with suppress(ModelError):
        if site_filter.get_readiness().is_ready:
            return READY_RESPONSE
    return Response(b"")


def refit_model(site_filter: Filter) -> Response:
    try:
        return Response(b"", "refitted the sample weights" if site_filter.weigh() else "")
    except ModelError as error:
        return Response(b"", f"could not refit the sample weights: {error}")


def _is_refit_due(site_filter: Filter) -> bool:
    try:
        return site_filter.is_refit_due()
    except ModelError:  # the sample is already committed, and must be acknowledged
        return False


def _select_training_filter(request: Request, site_filter: Filter) -> Filter:
    """Refuse a `User` header that names no user, since training the site instead would affect everyone."""
    if request.user is None and "user" in request.headers:
        raise RequestError("User is an alias for a list, a command or a file")
    try:
        return site_filter.for_user(request.user)
    except SettingError:
        raise RequestError("User is not a valid user name") from None


def _build_verdict_response(request: Request, raw: bytes, rating: Rating) -> Response:
    verdict = rating.verdict
    log_line = f"{_describe_request(request, raw, verdict.id)} score={rating.score:.1f} {verdict.verdict}"
    if verdict.reason:
        log_line += f": {verdict.reason}"
    reply = protocol.format_verdict_reply(request, raw, rating)
    return Response(reply, log_line, CounterEvent("verdicts", verdict.verdict))


def _handle_tell(user_filter: Filter, request: Request, raw: bytes) -> Response:
    if not raw.strip():
        raise RequestError("the message is empty", os.EX_DATAERR)
    with limit_resources(len(raw)):  # only parsing is limited, since a large model may be slow to train
        message_id = user_filter.compute_message_id(raw)
    headers, description, outcome = [], "nothing changed", "unchanged"
    if label := request.parse_training_label():
        if rejection_reason := diagnose_single_message(raw):
            raise RequestError(rejection_reason, os.EX_DATAERR)
        result = user_filter.learn(raw, label)
        for _, rejection_reason in result.refused:
            raise RequestError(rejection_reason, os.EX_DATAERR)
        if result.confirmed or not result.known:
            headers, description, outcome = ["DidSet: local"], f"learned as {label}", label
    elif request.has_local_action("remove") and user_filter.forget_ids([message_id]):
        headers, description, outcome = ["DidRemove: local"], "forgotten", "forgotten"
    log_line = f"{_describe_request(request, raw, message_id)} {description}"
    return Response(protocol.format_reply(headers), log_line, CounterEvent("lessons", outcome))


def _describe_request(request: Request, raw: bytes, message_id: str | None) -> str:
    name = request.user or request.headers.get("user") or "-"
    user = sanitize_text(name, MAX_LOGGED_USER_CHARACTERS).replace(" ", "?")
    return f"{request.verb} user={user} bytes={len(raw)} id={message_id or '-'}"
