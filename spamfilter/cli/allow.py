"""The `allow` command."""

from typing import Annotated

import typer

from spamfilter.cli import options
from spamfilter.cli.console import print_warning
from spamfilter.cli.inputs import create_filter
from spamfilter.cli.options import create_option
lazy from spamfilter.cli.account_sources import select_accounts
lazy from spamfilter.report.terminal import sanitize_text


def edit_allowlist(
    entries: Annotated[
        list[str] | None,
        typer.Argument(metavar="[ADDRESS or @DOMAIN]...", help="Default: list the allowlist."),
    ] = None,
    remove: Annotated[bool, create_option("--remove", "Remove these entries instead.")] = False,
    model: options.ModelOption = None,
    user: options.UserOption = None,
) -> None:
    """Edit or list the senders whose mail is at worst unsure, unless it is forged.

    Example: spamfilter allow ann@example.org @example.com
    """
    if remove and not entries:
        raise typer.BadParameter("--remove needs an ADDRESS or @DOMAIN")
    if user and (accounts := select_accounts(model, user)):
        model, user = accounts[0].model, None
    with create_filter(model, user=user, create=False) as spam_filter:
        if not entries:
            _print_allowlist(spam_filter.get_allowlist())
            return
        changed_entries = spam_filter.allow(entries, remove=remove)
    for entry in changed_entries:
        typer.echo(f"{'Removed' if remove else 'Allowed'} {sanitize_text(entry)}")
    if not changed_entries:
        typer.echo(f"Nothing changed: {'not' if remove else 'already'} on the allowlist.")


def _print_allowlist(entries: list[str]) -> None:
    for entry in entries:
        typer.echo(sanitize_text(entry))
    if not entries:
        print_warning("The allowlist is empty. Add to it with: spamfilter allow ADDRESS")
