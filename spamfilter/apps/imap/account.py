"""An account's settings and state, in a directory that only its owner can read. No password is stored."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from hashlib import blake2b
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

from filelock import FileLock, Timeout
from msgspec import DecodeError, Struct, convert, field, json, to_builtins
from msgspec.structs import replace

from spamfilter.apps.imap.errors import ImapError
from spamfilter.apps.imap.migrations import migrate_state
from spamfilter.apps.imap.state import AccountState
from spamfilter.atomic_file import open_output
from spamfilter.database_url import is_database_url, redact_password
from spamfilter.errors import NoModelError, SettingError
from spamfilter.filter import Filter
from spamfilter.paths import get_account_model_path, get_data_directory, list_account_settings_files
from spamfilter.store import DEMO_MODEL_NAME, MEMORY_MODEL_NAME

SETTINGS_FILENAME = "settings.json"
STATE_FILENAME = "memory.json"
HISTORY_FILENAME = "history.jsonl"
LOCK_TIMEOUT_SECONDS = 30


class AccountSettings(Struct, frozen=True):
    """The contents of settings.json. 0 and "" select the default."""

    host: str
    user: str
    port: int = 0
    starttls: bool | None = None
    cafile: str = ""
    password_command: str = ""
    oauth2: bool = False
    model: str = ""
    junk_mailbox: str = field(default="", name="junk_folder")
    ham_mailboxes: tuple[str, ...] = field(default=(), name="ham_folders")
    unsure_mailbox: str = field(default="", name="unsure_folder")
    trash_mailbox: str = field(default="", name="trash_folder")
    sequence_number: int = field(default=0, name="number")  # 1 for the first account added; 0 if unknown

    @property
    def name(self) -> str:
        return f"{self.user} at {self.host}"


class Account:
    def __init__(self, settings: AccountSettings, directory: Path | None = None) -> None:
        self.settings = settings
        self.directory = directory or get_data_directory() / "imap" / _build_directory_name(settings)
        self.model = get_account_model_path(self.directory, to_builtins(settings))
        self._saved_state_json = b""

    def save_settings(self, settings: AccountSettings) -> None:
        self.write_file(SETTINGS_FILENAME, json.format(json.encode(settings)) + b"\n")

    def load_state(self) -> AccountState:
        path = self.directory / STATE_FILENAME
        self._saved_state_json = path.read_bytes() if path.exists() else b""
        return _parse_file(path, _parse_state) if path.exists() else AccountState()

    def save_state(self, state: AccountState) -> None:
        if (state_json := json.encode(state)) != self._saved_state_json:
            self.write_file(STATE_FILENAME, state_json)
            self._saved_state_json = state_json

    def write_file(self, filename: str, content: bytes) -> None:
        self._create_directory()
        with open_output(self.directory / filename) as file:
            file.write(content.decode(errors="replace"))

    @contextmanager
    def acquire_lock(self) -> Iterator[None]:
        self._create_directory()
        try:
            with FileLock(self.directory / "lock", timeout=LOCK_TIMEOUT_SECONDS, mode=0o600):
                yield
        except Timeout:
            raise ImapError(
                f"another run still has the lock on {self.settings.name} after {LOCK_TIMEOUT_SECONDS} s"
            ) from None

    @contextmanager
    def create_temporary_copy(self) -> Iterator[Self]:
        """Copy the files and the model, so that a dry run behaves exactly as a real run does."""
        with TemporaryDirectory(prefix="spamfilter-") as directory, Filter(self.model) as original:
            copy = type(self)(self.settings, Path(directory))
            copy.model = str(copy.directory / "model.sqlite")
            for filename in (STATE_FILENAME, HISTORY_FILENAME):
                if (self.directory / filename).exists():
                    copy.write_file(filename, (self.directory / filename).read_bytes())
            with suppress(NoModelError):
                original.copy_to(copy.model)
            yield copy

    def _create_directory(self) -> None:
        for directory in (self.directory.parent.parent, self.directory.parent, self.directory):
            directory.mkdir(0o700, parents=True, exist_ok=True)


def find_accounts(host: str | None = None, user: str | None = None) -> list[Account]:
    """Return the stored accounts that match `host` and `user`. None matches any value."""
    decode = json.Decoder(AccountSettings, strict=False).decode
    stored = [_parse_file(path, decode) for path in list_account_settings_files()]
    on_host = [settings for settings in stored if not host or host.lower() == settings.host]
    return [Account(settings) for settings in on_host if user in (None, settings.user)]


def require_accounts(host: str | None = None, user: str | None = None) -> list[Account]:
    """Return the result of `find_accounts`, or raise `ImapError` if it is empty."""
    if accounts := find_accounts(host, user):
        return accounts
    filters = "".join(
        f" with {flag} {value}" for flag, value in (("--host", host), ("--user", user)) if value
    )
    raise ImapError(f"there is no account{filters}; `spamfilter imap` adds one")


def select_account(host: str | None, user: str | None, **overrides: Any) -> Account:
    """Return the stored account that matches, else a new one, with the `overrides` that are not None."""
    matches = [account.settings for account in find_accounts(host, user)]
    if len(matches) > 1:
        raise SettingError(f"choose with --user or --host: {'; '.join(match.name for match in matches)}")
    if matches:
        settings = matches[0]
    elif host and host.strip() and user and user.strip() and (host + user).isprintable():
        last_number = max((max(other.settings.sequence_number, 1) for other in find_accounts()), default=0)
        settings = AccountSettings(host.lower(), user, sequence_number=last_number + 1)
        overrides["model"] = overrides.get("model") or os.environ.get("SPAMFILTER_MODEL")
    else:
        raise SettingError("name the account, as in --host imap.example.org --user me@example.org")
    if redact_password(overrides.get("model") or "") == DEMO_MODEL_NAME:  # also rejects a malformed URL
        raise SettingError(
            f"--model {DEMO_MODEL_NAME}: the demonstration model is read-only, and too old for live mail"
        )
    if overrides.get("model") == MEMORY_MODEL_NAME:
        raise SettingError(f"--model {MEMORY_MODEL_NAME}: an account's model must outlast a run; name a file")
    for name in ("model", "cafile"):  # a later run may have another working directory
        if overrides.get(name) and not is_database_url(overrides[name]):
            overrides[name] = str(Path(overrides[name]).expanduser().absolute())
    return Account(
        replace(settings, **{name: value for name, value in overrides.items() if value is not None})
    )


def _build_directory_name(settings: AccountSettings) -> str:
    """Return a readable name that is valid on any filesystem and unique to the account."""
    slug = re.sub(r"[^A-Za-z0-9@]+", "-", f"{settings.user}@{settings.host}")[:80].strip("-")
    return f"{slug}-{blake2b(settings.name.encode(), digest_size=4).hexdigest()}"


def _parse_state(text: str) -> AccountState:
    return convert(migrate_state(json.decode(text)), AccountState, str_keys=True)


def _parse_file[T](path: Path, parse: Callable[[str], T]) -> T:
    try:
        return parse(path.read_text("utf-8-sig"))
    except (DecodeError, ValueError, TypeError, LookupError, AttributeError) as error:
        raise ImapError(f"{path} is corrupt ({error}); restore it, or remove it to start again") from None
