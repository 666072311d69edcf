"""Detection of database URLs, and redaction of their passwords.

The redacted part must be what libpq parses as the password. An ambiguous URL is therefore rejected, and is
never included in the error message.
"""

import re
from urllib.parse import unquote

from spamfilter.errors import SettingError

URL_PREFIX = re.compile(r"""[\s"']*([\w+:-]{2,}://|postgres(ql)?:)|.*\bpassword\s*=""", re.I | re.S)
HOST_PATTERN = r"(?:\[[^\]@/?]*\]|[^:,@/?\[\]]*)(?::\d*)?"
OPTION_PATTERN = r"[^@&=]+=[^@&=]*(?:&|$)"
POSTGRES_URL = re.compile(
    r"(?P<scheme>postgres(?:ql)?://)(?:(?P<user>[^:@/?]*)(?::(?P<password>[^@/]*))?@)?"
    rf"(?P<location>{HOST_PATTERN}(?:,{HOST_PATTERN})*(?:/[^@?]*)?)(?:\?(?P<options>(?:{OPTION_PATTERN})*))?"
)
SECRET_OPTION = re.compile(r"\w*(password|secret|_key)\s*=", re.I)
MALFORMED_URL_MESSAGE = (
    "a database is named as postgresql://USER:PASSWORD@HOST:PORT/DATABASE?OPTION=VALUE, where each part may"
    " be left out; within a part, write @ / ? & = % and a space as %40 %2F %3F %26 %3D %25 and %20"
)


def is_database_url(model: object) -> bool:
    """Return whether `model` is a URL, even a malformed one: a password must not become a file name."""
    return bool(URL_PREFIX.match(str(model)))


def redact_password(model: str) -> str:
    """Return the URL `model` without its password and secret options. A file path is returned unchanged.

    >>> redact_password("postgresql://mail:secret@db/spam?password=secret&sslmode=require")
    'postgresql://mail@db/spam?sslmode=require'
    """
    if not is_database_url(model):
        return model
    url = POSTGRES_URL.fullmatch(model.strip())
    if not url:
        raise SettingError(MALFORMED_URL_MESSAGE)
    user = f"{url['user']}@" if url["user"] else ""
    options = (url["options"] or "").split("&")
    query = "&".join(option for option in options if not SECRET_OPTION.match(unquote(option)))
    redacted = f"{url['scheme']}{user}{url['location']}?{query}".removesuffix("?")
    if SECRET_OPTION.search(unquote(redacted)) or SECRET_OPTION.search(url["password"] or ""):
        raise SettingError(MALFORMED_URL_MESSAGE)
    return redacted
