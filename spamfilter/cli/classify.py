"""Commands that classify mail and explain verdicts."""

import sys
from collections import Counter
from itertools import islice
from typing import Annotated, Literal

import typer

from spamfilter.cli import options
from spamfilter.cli.console import print_json, print_warning, track_progress, write_output
from spamfilter.cli.inputs import check_output_paths, create_filter, read_unlabeled_mails
from spamfilter.cli.options import create_option
from spamfilter.errors import SourceError
lazy from spamfilter.cli.account_sources import AccountSources
lazy from spamfilter.mail.raw import Mail
lazy from spamfilter.paths import get_bundled_path
lazy from spamfilter.report.descriptions import format_correction_hint
lazy from spamfilter.report.explanation import BY_REASON, format_explanation
lazy from spamfilter.report.html import render_explanation_page
lazy from spamfilter.report.terminal import SCREEN_WIDTH
lazy from spamfilter.report.verdicts import format_decision_counts, format_verdict

PRECEDENT_COUNT = 10
MORE_OPTIONS_HINT = "More: --words, --all, --precedents, --without TEXT, --alpha A, --html FILE"
DEMO_NEXT_STEPS = """\
That model is the textbook method on mail of 2002, for show. What to run next:

  echo "Dear friend: claim your cash prize" | spamfilter explain --model demo
  spamfilter words prince --model demo
  spamfilter train --ham GOOD_MAIL --spam JUNK_MAIL     a model of your own mail"""


def run_demo() -> None:
    """Explain a few sample messages with the bundled model.

    Example: spamfilter demo
    """
    with create_filter("demo") as spam_filter:
        for index, path in enumerate(sorted(get_bundled_path("data/samples").glob("[0-9]*.eml"))):
            explanation = spam_filter.explain(Mail(path.read_bytes(), path.name))
            typer.echo(
                f"{format_explanation(explanation, show_arithmetic=index == 0)}\n\n{'─' * SCREEN_WIDTH}\n"
            )
    typer.echo(DEMO_NEXT_STEPS)


def classify_messages(
    sources: options.SourcesArgument = None,
    model: options.ModelOption = None,
    user: options.UserOption = None,
    as_json: options.JsonOption = False,
    only_decision: Annotated[
        Literal["ham", "unsure", "spam"] | None, create_option("--only", "Show this verdict only.")
    ] = None,
    prior: options.PriorOption = None,
    workers: options.WorkersOption = None,
    text_column: options.TextColumnOption = None,
) -> None:
    """Print each message's verdict and probability of spam, a line each, and then the totals.

    Example: spamfilter classify inbox.mbox --only unsure
    """
    decision_counts: Counter[str] = Counter()
    with (
        AccountSources(sources, model) as account,
        create_filter(account.model, workers, user=user) as spam_filter,
    ):
        verdicts = spam_filter.classify_all(read_unlabeled_mails(sources, text_column, account), prior)
        is_terminal = sys.stdout.isatty()
        if not is_terminal:
            verdicts = track_progress(verdicts, "Classifying")
        for verdict in verdicts:
            decision_counts[verdict.verdict] += 1
            if only_decision not in (None, verdict.verdict):
                continue
            if as_json:
                print_json([verdict.to_dict()])
            else:
                sys.stdout.write(format_verdict(verdict, use_color=is_terminal) + "\n")
    if decision_counts.total() > 1 or only_decision:
        sys.stdout.flush()
        print_warning(format_decision_counts(decision_counts))


def explain_message(
    source: Annotated[
        str | None,
        typer.Argument(help="One message, such as note.eml or 'INBOX#64'. Default: standard input."),
    ] = None,
    model: options.ModelOption = None,
    user: options.UserOption = None,
    show_words: Annotated[bool, create_option("--words", "Expand each reason into its words.")] = False,
    show_all: Annotated[bool, create_option("--all", "Show every clue, and the arithmetic.")] = False,
    top_count: Annotated[
        int | None, create_option("--top", "Show the strongest clues, N per class.", metavar="N", min=0)
    ] = None,
    show_precedents: Annotated[
        bool, create_option("--precedents", "List the most influential training samples.")
    ] = False,
    omitted_texts: Annotated[
        list[str] | None,
        create_option(
            "--without",
            "Omit these words, or a kind of reason such as `links`. May be repeated.",
            metavar="TEXT",
        ),
    ] = None,
    alpha: Annotated[
        float | None,
        create_option(
            "--alpha", "Smooth the same counts by adding A to each; 0 is no smoothing.", metavar="A"
        ),
    ] = None,
    html_path: Annotated[
        str | None, create_option("--html", "Also write a page with the words colored.", metavar="FILE")
    ] = None,
    as_json: options.JsonOption = False,
    prior: options.PriorOption = None,
    text_column: options.TextColumnOption = None,
) -> None:
    """Explain a message's verdict: the prior odds, times a factor for each reason.

    Example: echo "Dear friend: claim your cash prize" | spamfilter explain --model demo
    """
    check_output_paths([html_path], [source or "-"])
    with AccountSources([source], model) as account, create_filter(account.model, user=user) as spam_filter:
        spam_filter.open()  # reports a missing model before the user types a message
        mail = _read_single_message(source, text_column, account)
        precedent_count = PRECEDENT_COUNT if show_precedents else 0
        explanation = spam_filter.explain(
            mail, prior, without=omitted_texts or (), precedents=precedent_count, alpha=alpha
        )
        if html_path:
            write_output(html_path, render_explanation_page(explanation))
        if as_json:
            print_json([explanation.to_dict()])
        elif html_path != "-":
            clues_per_class = None if show_all else BY_REASON if top_count is None else top_count
            typer.echo(format_explanation(explanation, clues_per_class, show_words=show_words))
            if explanation.precedents:
                typer.echo(format_correction_hint(explanation, account.model and spam_filter.name))
            is_default_view = clues_per_class is BY_REASON and not (
                show_words or show_precedents or explanation.real
            )
            if is_default_view and sys.stdout.isatty():
                typer.secho(MORE_OPTIONS_HINT, dim=True)


def _read_single_message(source: str | None, text_column: str | None, account: AccountSources) -> Mail:
    mails = list(islice(read_unlabeled_mails([source] if source else None, text_column, account), 2))
    if len(mails) != 1:
        problem = f"has several messages; name one, as in {mails[0].source}" if mails else "has no message"
        raise SourceError(f"{source or 'standard input'} {problem}")
    return mails[0]
