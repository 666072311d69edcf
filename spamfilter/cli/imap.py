"""The `imap`, `history` and `stats` commands."""

import os
from contextlib import nullcontext
from functools import partial
from typing import Annotated

import typer

from spamfilter.cli.console import print_json, print_warning, track_progress, write_output
from spamfilter.cli.options import JsonOption, create_option
lazy from spamfilter.apps.imap.account import require_accounts, select_account
lazy from spamfilter.apps.imap.history import list_events
lazy from spamfilter.apps.imap.history_output import format_history, format_statistics, render_history_page
lazy from spamfilter.apps.imap.output import Console
lazy from spamfilter.apps.imap.session import Session
lazy from spamfilter.apps.imap.statistics import compute_weekly_statistics
lazy from spamfilter.database_url import redact_password
lazy from spamfilter.paths import is_same_model

create_account_option = partial(create_option, rich_help_panel="The account (remembered)")
create_mailbox_option = partial(create_option, metavar="NAME", rich_help_panel="Folders (remembered)")
HostFilterOption = Annotated[
    str | None, create_option("--host", "Only accounts on this server.", metavar="H")
]
UserFilterOption = Annotated[
    str | None, create_option("--user", "Only accounts with this login.", metavar="U")
]


def sync_account(
    context: typer.Context,
    host: Annotated[str | None, create_account_option("--host", "The IMAP server.", metavar="H")] = None,
    port: Annotated[
        int | None, create_account_option("--port", "Default: 993.", metavar="N", min=1, max=65535)
    ] = None,
    user: Annotated[str | None, create_account_option("--user", "The login name.", metavar="U")] = None,
    password_command: Annotated[
        str | None, create_account_option("--password-command", "Prints the password.", metavar="C")
    ] = None,
    oauth2: Annotated[
        bool | None, create_account_option("--oauth2/--no-oauth2", "The password is an OAuth2 access token.")
    ] = None,
    starttls: Annotated[
        bool | None,
        create_account_option("--starttls/--no-starttls", "Begin TLS with STARTTLS. Default: on port 143."),
    ] = None,
    cafile: Annotated[
        str | None, create_account_option("--cafile", "Trust this certificate authority.", metavar="F")
    ] = None,
    model: Annotated[
        str | None, create_account_option("--model", "Default: yours, for the first account.", metavar="PATH")
    ] = None,
    junk_mailbox: Annotated[
        str | None, create_mailbox_option("--junk-folder", "For spam. Default: the one marked as Junk.")
    ] = None,
    ham_mailboxes: Annotated[
        list[str] | None,
        create_mailbox_option("--ham-folder", "Good mail. May be repeated. Default: Archive."),
    ] = None,
    unsure_mailbox: Annotated[
        str | None, create_mailbox_option("--unsure-folder", "For unsure mail. Default: tag it in the inbox.")
    ] = None,
    trash_mailbox: Annotated[
        str | None, create_mailbox_option("--trash-folder", "The trash, if the server does not mark it.")
    ] = None,
    dry_run: Annotated[
        bool, create_option("--dry-run", "Show what would move and why. Change nothing.")
    ] = False,
    watch: Annotated[bool, create_option("--watch", "Stay connected, and classify mail on arrival.")] = False,
    undo: Annotated[bool, create_option("--undo", "Revert the last run's moves and training.")] = False,
    confirm: Annotated[bool, create_option("--confirm", "Train on the held corrections.")] = False,
    query: Annotated[
        str | None,
        create_option(
            "--explain", "Explain one message: Junk#12, or words of its subject.", metavar="MESSAGE"
        ),
    ] = None,
    show_all_clues: Annotated[bool, create_option("--all", "With --explain, show every clue.")] = False,
) -> None:
    """Filter a mailbox, and learn from what you move. The first run only learns.

    The password comes from --password-command, else $SPAMFILTER_IMAP_PASSWORD, else a prompt.

    Example: spamfilter imap --host imap.example.org --user me@example.org
    """
    if watch + undo + confirm + (query is not None) > 1:
        raise typer.BadParameter("choose one of --watch, --undo, --confirm and --explain")
    account = select_account(
        host,
        user,
        port=port,
        password_command=password_command,
        oauth2=oauth2,
        starttls=starttls,
        cafile=cafile,
        model=context.find_root().params.get("model") if model is None else model,
        junk_mailbox=junk_mailbox,
        ham_mailboxes=tuple(filter(None, ham_mailboxes)) if ham_mailboxes else None,
        unsure_mailbox=unsure_mailbox,
        trash_mailbox=trash_mailbox,
    )
    environment_model = os.environ.get("SPAMFILTER_MODEL")
    if environment_model and not is_same_model(environment_model, account.model):
        account_model = redact_password(account.model)
        print_warning(
            f"This account's model is {account_model}, and not $SPAMFILTER_MODEL; --model changes that."
        )
    with account.create_temporary_copy() if dry_run else nullcontext(account) as account:
        session = Session(account, Console(typer.echo, print_warning, track_progress), dry_run)
        if query is not None:
            session.explain_query(query, show_all_clues)
        elif watch:
            session.watch_inbox()
        elif undo:
            session.undo_last_run()
        else:
            session.run_once(confirm)


def show_history(
    as_json: JsonOption = False,
    html_path: Annotated[str | None, create_option("--html", "Write it as one page.", metavar="FILE")] = None,
    unsure_only: Annotated[bool, create_option("--unsure", "Only the mail that is still unsure.")] = False,
    limit: Annotated[
        int | None, create_option("--limit", "Default: 30 events as text, else all.", metavar="N", min=1)
    ] = None,
    host: HostFilterOption = None,
    user: UserFilterOption = None,
) -> None:
    """List what `imap` has classified, moved and learned, newest first, and what is still unsure.

    Example: spamfilter history --html history.html
    """
    accounts = require_accounts(host, user)
    events = [event for event in list_events(accounts) if event.is_still_unsure or not unsure_only]
    if html_path:
        write_output(html_path, render_history_page(events[:limit]))
    if as_json:
        print_json(event.to_dict() for event in events[:limit])
    elif not html_path:
        typer.echo(format_history(events, limit, lists_unsure=not unsure_only))


def show_statistics(
    as_json: JsonOption = False, host: HostFilterOption = None, user: UserFilterOption = None
) -> None:
    """Count by week what `imap` has delivered and junked, and how much of that you corrected.

    Example: spamfilter stats
    """
    weeks = compute_weekly_statistics(reversed(list_events(require_accounts(host, user))))
    if as_json:
        print_json(week._asdict() for week in weeks)
    else:
        typer.echo(format_statistics(weeks))
