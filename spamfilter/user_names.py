"""The one rule by which a name or address, given to any command, server or library call, names a user."""

import re

from spamfilter.errors import SettingError

MAX_USER_NAME_CHARACTERS = 254  # as in a mail address
ADDRESS_EXTENSION = re.compile(r"\A([^@][^@+]*)\+[^@]*")


def normalize_user_name(user: str | None) -> str:
    """Lowercase `user`, and remove its +extension and outer whitespace. None is the site, whose name is "".

    A blank `user` is an error, since an unset shell variable must not select the whole site.

    >>> normalize_user_name(" Alice+news@Example.org"), normalize_user_name(None)
    ('alice@example.org', '')
    """
    if user is None:
        return ""
    name = remove_address_extension(user.strip().lower()).strip()
    if not name:
        raise SettingError(f"the user name is blank: {user[:40]!r}")
    if len(name) > MAX_USER_NAME_CHARACTERS or not name.isprintable():
        raise SettingError(
            f"a user name must be printable and at most {MAX_USER_NAME_CHARACTERS} characters,"
            f" got {name[:40]!r} ({len(name)} characters)"
        )
    return name


def remove_address_extension(address: str) -> str:
    return ADDRESS_EXTENSION.sub(r"\1", address)
