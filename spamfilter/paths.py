"""The paths of the data directory, the bundled files and the default model."""

import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

lazy from platformdirs import user_data_path

from spamfilter.database_url import redact_password
from spamfilter.shell import quote_argument

PACKAGE_DIRECTORY = Path(__file__).parent
MODEL_FILE_NAME = "model.sqlite"


class AccountModel(NamedTuple):
    account_number: int  # in order of creation, from 1; 0 for every account of format 1
    account_name: str
    model_path: str


def get_data_directory() -> Path:
    return user_data_path("spamfilter", appauthor=False)


def get_bundled_path(name: str) -> Path:
    """Return the path of the file `name`: inside the package in a wheel, beside it in a checkout."""
    path = PACKAGE_DIRECTORY / name
    return path if path.exists() else PACKAGE_DIRECTORY.parent / name


def get_default_model_path() -> str:
    """Return $SPAMFILTER_MODEL, else the first IMAP account's model, else the one in the data directory."""
    return os.environ.get("SPAMFILTER_MODEL") or _select_model_path(_read_account_models())


def describe_model_choice() -> Iterator[str]:
    """Yield lines that name the default model and its alternatives, if there are any alternatives."""
    if os.environ.get("SPAMFILTER_MODEL"):
        return
    accounts = _read_account_models()
    selected_path = _select_model_path(accounts)
    owners = {account.model_path: account.account_name for account in reversed(accounts)}
    if Path(_get_standard_model_path()).exists():
        owners.setdefault(_get_standard_model_path(), "no account")
    owner = owners.pop(selected_path, "no account")
    if owners:
        yield f"Using the model of {owner}: {redact_password(selected_path)}"
    for model_path, owner in owners.items():
        yield f"For that of {owner}, add: --model {quote_argument(redact_password(model_path))}"


def list_account_settings_files() -> list[Path]:
    return sorted(get_data_directory().glob("imap/*/settings.json"))


def get_account_model_path(account_directory: Path, settings: Mapping[str, Any]) -> str:
    """Return the model in `settings`, else the one in `account_directory`.

    The first account uses the model that `train` creates, unless its directory already has one.
    """
    private_path = account_directory / MODEL_FILE_NAME
    uses_standard_model = settings.get("number") == 1 and not private_path.exists()
    return settings.get("model") or (_get_standard_model_path() if uses_standard_model else str(private_path))


def is_same_model(first: str, second: str) -> bool:
    return first == second or Path(first).expanduser().resolve() == Path(second).expanduser().resolve()


def _get_standard_model_path() -> str:
    return str(get_data_directory() / MODEL_FILE_NAME)


def _select_model_path(accounts: list[AccountModel]) -> str:
    """Return the model of the first of `accounts`, or the standard path if no one model comes first."""
    paths = {path for account_number, _, path in accounts if account_number == accounts[0].account_number}
    return paths.pop() if len(paths) == 1 else _get_standard_model_path()


def _read_account_models() -> list[AccountModel]:
    accounts = []
    for path in list_account_settings_files():
        try:
            settings = json.loads(path.read_bytes())
            account_number, name = int(settings.get("number", 0)), f"{settings['user']} at {settings['host']}"
        except OSError, ValueError, TypeError, LookupError, AttributeError:
            # `imap` reports a corrupt settings file. It must not block mail delivery.
            settings, account_number, name = {"number": 1}, 1, path.parent.name
        accounts.append(
            AccountModel(account_number, name, str(get_account_model_path(path.parent, settings)))
        )
    return sorted(accounts)
