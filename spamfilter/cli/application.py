"""The typer application: the table of commands, and the global options."""

import os
from typing import Annotated, Any

import typer

from spamfilter import __version__
from spamfilter.cli import allow, classify, delivery, evaluate, imap, model, review, serve, train
from spamfilter.cli.options import ModelOption, create_option

# By help panel, then by documented name.
COMMANDS: dict[str, dict[str, Any]] = {
    "Classify mail": {
        "demo": classify.run_demo,
        "classify": classify.classify_messages,
        "explain": classify.explain_message,
    },
    "Train a model": {
        "fetch": train.fetch_corpus,
        "train": train.train_model,
        "forget": train.forget_messages,
    },
    "Inspect a model": {
        "learned": model.list_samples,
        "words": model.show_words,
        "info": model.show_summary,
        "users": model.manage_users,
        "export": model.export_model,
        "import": model.import_model,
    },
    "Filter live mail": {
        "imap": imap.sync_account,
        "history": imap.show_history,
        "stats": imap.show_statistics,
        "review": review.review_mail,
        "allow": allow.edit_allowlist,
        "filter": delivery.filter_message,
        "serve": serve.serve_spamd,
    },
    "Evaluate": {"evaluate": evaluate.evaluate_corpus, "crosscheck": evaluate.crosscheck_corpus},
}

app = typer.Typer(
    help="A naive Bayes spam filter that shows its arithmetic. Start with `spamfilter demo`.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for panel, commands in COMMANDS.items():
    for name, function in commands.items():
        app.command(name, rich_help_panel=panel)(function)


def print_version(is_requested: bool) -> None:
    if is_requested:
        typer.echo(f"spamfilter {__version__}")
        raise typer.Exit


@app.callback()
def apply_global_options(
    model: ModelOption = None,
    version: Annotated[
        bool, create_option("--version", "Show the version.", callback=print_version, is_eager=True)
    ] = False,
) -> None:
    if model:
        os.environ["SPAMFILTER_MODEL"] = model
