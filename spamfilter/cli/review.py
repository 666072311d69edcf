"""The `review` command."""

from contextlib import ExitStack, closing
from pathlib import Path
from typing import Annotated

import typer

from spamfilter.cli import options
from spamfilter.cli.console import print_warning, track_progress
from spamfilter.cli.inputs import create_filter, read_unlabeled_mails
from spamfilter.cli.options import create_option
from spamfilter.errors import SpamfilterError
lazy from spamfilter.apps.imap.account import Account
lazy from spamfilter.apps.imap.errors import AuthenticationError
lazy from spamfilter.apps.imap.service import AccountService
lazy from spamfilter.apps.review.account import AccountProvider
lazy from spamfilter.apps.review.context import ReviewContext
lazy from spamfilter.apps.review.queue import ReviewQueue
lazy from spamfilter.apps.review.server import serve_page
lazy from spamfilter.apps.review.sources import SourceProvider
lazy from spamfilter.apps.review.spool import MailSpool
lazy from spamfilter.cli.account_sources import AccountSources, select_accounts
lazy from spamfilter.filter import Filter


def review_mail(
    sources: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[SOURCE]...", help="Mail to review. Default: the model's IMAP account, if any."
        ),
    ] = None,
    model: options.ModelOption = None,
    user: options.UserOption = None,
    port: Annotated[
        int, create_option("--port", "Default: any free one.", metavar="N", min=0, max=65535)
    ] = 0,
    no_browser: Annotated[bool, create_option("--no-browser", "Only print the page's URL.")] = False,
    text_column: options.TextColumnOption = None,
) -> None:
    """Review, correct and watch the filter in your browser. The page is served to this computer only.

    Example: spamfilter review --model demo
    """
    with ExitStack() as stack:
        account_sources = stack.enter_context(AccountSources(sources, model))
        model = account_sources.model
        if accounts := select_accounts(model, user) if user or not sources else []:
            model, user = accounts[0].model, None
        bulk_filter = stack.enter_context(create_filter(model, user=user))
        # Requests run in threads, where forking workers is unsafe, and an answer must not wait for a refit.
        spam_filter = stack.enter_context(Filter(model, user=user, weigh_later=True))
        if model and not accounts:
            spam_filter.open()  # reports a mistyped --model here instead of on the page
        spool = stack.enter_context(closing(MailSpool()))
        services = [stack.enter_context(_connect_account(account)) for account in accounts if not sources]
        source_provider = SourceProvider(
            spam_filter, spool, ", ".join(Path(source).name for source in sources or ())
        )
        if sources:
            mails = read_unlabeled_mails(sources, text_column, account_sources)
            source_provider.add_mails(track_progress(mails, "Classifying"), bulk_filter)
        queue = ReviewQueue(
            spam_filter, AccountProvider(spam_filter, services, spool) if services else source_provider
        )
        serve_page(ReviewContext(spam_filter, queue, services), port, not no_browser, _print_url)
        if queue.answers:
            spam_filter.weigh()


def _connect_account(account: Account) -> AccountService:
    service = AccountService(account)
    try:
        service.connect()
    except AuthenticationError:
        raise
    except SpamfilterError as error:
        print_warning(f"{error}. The page shows the history of {account.settings.name} without its mail.")
    return service


def _print_url(url: str) -> None:
    print(url, flush=True)
    print_warning("The page is at this URL, which gives access to your mail. Stop it with Ctrl+C.")
