"""Access control. The page shows private mail, and any web site or local user can reach a loopback port."""

import secrets
from collections.abc import Iterable
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from werkzeug import Request, Response
from werkzeug.utils import redirect

LOOPBACK_ADDRESS = "127.0.0.1"
# Any port is accepted, since an SSH tunnel may change it. DNS rebinding needs another name.
LOOPBACK_NAMES = (LOOPBACK_ADDRESS, "localhost")
TOKEN_BYTES = 24
CONTENT_SECURITY_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self';"
    " style-src-attr 'unsafe-inline';"  # the lengths of bars and the intensities of words
    " base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
SECURITY_HEADERS = frozendict(
    {
        "Content-Security-Policy": CONTENT_SECURITY_POLICY,
        "Cache-Control": "no-store",
        "Cross-Origin-Opener-Policy": "same-origin",
        "Cross-Origin-Resource-Policy": "same-origin",
        "Referrer-Policy": "same-origin",
        "X-Content-Type-Options": "nosniff",
    }
)


class AccessGuard:
    """WSGI middleware that mounts `application` under a random token, and rejects all other requests.

    The token is in the path and not in a cookie, which the browser would send to every port of the host.
    """

    def __init__(self, application: WSGIApplication) -> None:
        self.application = application
        self.token = secrets.token_urlsafe(TOKEN_BYTES)
        self._launch_tokens: list[str] = []

    def create_launch_token(self) -> str:
        """Create a token that redirects to the page once. Other users can read a browser's arguments."""
        self._launch_tokens.append(secrets.token_urlsafe(TOKEN_BYTES))
        return self._launch_tokens[-1]

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        response = Response.from_app(self._select_application(environ), environ)
        response.headers.update(SECURITY_HEADERS)
        return response(environ, start_response)

    def _select_application(self, environ: WSGIEnvironment) -> WSGIApplication:
        request = Request(environ)
        host, origin = request.headers.get("Host", ""), request.headers.get("Origin")
        if host.partition(":")[0] not in LOOPBACK_NAMES:
            return _forbid(f"The Host header must name {' or '.join(LOOPBACK_NAMES)}.")
        needs_origin = origin is not None or request.method not in ("GET", "HEAD")
        if needs_origin and origin != f"http://{host}":
            return _forbid("The Origin header must be that of this page.")

        token, slash, path = environ["PATH_INFO"].removeprefix("/").partition("/")
        if any(_is_same_token(token, launch_token) for launch_token in self._launch_tokens):
            self._launch_tokens.clear()
            return redirect(f"/{self.token}/")
        if not _is_same_token(token, self.token):
            return _forbid("Open the URL that `spamfilter review` printed. Its token changes on each start.")
        environ.update(SCRIPT_NAME=f"/{token}", PATH_INFO=slash + path)
        return self.application


def _is_same_token(first: str, second: str) -> bool:
    return secrets.compare_digest(first.encode(), second.encode())


def _forbid(reason: str) -> Response:
    return Response(reason + "\n", 403)
