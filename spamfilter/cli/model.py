"""Commands that inspect, export or import a model."""

from typing import Annotated

import typer

from spamfilter.cli.console import print_json, print_warning
from spamfilter.cli.inputs import create_filter
from spamfilter.cli.options import JsonOption, ModelOption, UserOption, create_option
lazy from spamfilter.atomic_file import open_output
lazy from spamfilter.inspection.vocabulary import convert_to_columns
lazy from spamfilter.report import model as report
lazy from spamfilter.report.spreadsheet import write_csv
lazy from spamfilter.report.terminal import format_count, sanitize_text
lazy from spamfilter.report.training import format_readiness
lazy from spamfilter.report.vocabulary import format_word, format_word_notes, format_word_ranking

DEFAULT_TOP_WORD_COUNT = 15


def show_summary(
    model: ModelOption = None,
    user: UserOption = None,
    as_json: JsonOption = False,
    check: Annotated[
        bool, create_option("--check", "Also recount the training set. Fail unless the model is ready.")
    ] = False,
) -> None:
    """Show the model's path, method, size, and whether it is valid and ready.

    Example: spamfilter info --check
    """
    with create_filter(model, user=user) as spam_filter:
        summary = spam_filter.info(check)
    if as_json:
        print_json([summary])
    else:
        typer.echo(report.format_model_summary(summary))
    if check and not summary["live"]:
        raise typer.Exit(1)


def list_samples(
    suspect_only: Annotated[
        bool, create_option("--doubts", "Only suspect labels, and how to correct them.")
    ] = False,
    search_text: Annotated[
        str | None, create_option("--search", "Only messages that have this text.", metavar="TEXT")
    ] = None,
    as_json: JsonOption = False,
    model: ModelOption = None,
    user: UserOption = None,
) -> None:
    """List the samples of the training set, newest first.

    Example: spamfilter learned --doubts
    """
    with create_filter(model, user=user) as spam_filter:
        samples = spam_filter.learned(doubts=suspect_only, search=search_text)
    if as_json:
        print_json(sample.to_dict() for sample in samples)
        return
    lines = report.format_sample_table(samples)
    if suspect_only:
        user = user or (samples[0].user if samples else None)
        arguments = [*(["--model", spam_filter.name] if model else []), *(["--user", user] if user else [])]
        typer.echo("\n".join([*lines, *report.format_suspect_label_hint(samples, arguments)]))
    else:
        typer.echo("\n".join(lines) or "There is no such message in the training set.")


def show_words(
    queries: Annotated[
        list[str] | None,
        typer.Argument(metavar="[WORD]...", help='Words, pairs such as "dear friend", addresses or hosts.'),
    ] = None,
    top_count: Annotated[
        int | None,
        create_option("--top", "List the most discriminative words, N per class.", metavar="N", min=1),
    ] = None,
    show_details: Annotated[
        bool, create_option("--details", "Add credible intervals, and samples that have the word.")
    ] = False,
    as_json: JsonOption = False,
    csv_path: Annotated[
        str | None, create_option("--csv", "Write the whole table, or the requested words.", metavar="FILE")
    ] = None,
    model: ModelOption = None,
    user: UserOption = None,
) -> None:
    """Show the ratio of each word, worked out, in every field that has it.

    Example: spamfilter words prince --model demo
    """
    with create_filter(model, user=user) as spam_filter:
        requested_words = spam_filter.words(*queries) if queries else []
        needs_ranking = top_count or not (queries or csv_path)
        top_words = spam_filter.top_words(top_count or DEFAULT_TOP_WORD_COUNT) if needs_ranking else []
        words = requested_words + top_words
        if csv_path:
            columns = convert_to_columns(words) if words else spam_filter.vocabulary()
            with open_output(csv_path) as file:
                write_csv(columns, file)
        elif as_json:
            print_json(
                word.to_dict() | {"other_fields": [other.to_dict() for other in word.other_fields]}
                for word in words
            )
        else:
            metadata, sections = spam_filter.metadata, []
            for word in requested_words:
                examples = spam_filter.examples(word.token) if show_details else []
                sections.append(format_word(word, metadata, examples, show_details))
            sections.append(format_word_notes(requested_words, metadata))
            if top_words or not requested_words:
                sections.append(format_word_ranking(top_words))
            typer.echo("\n\n".join(filter(None, sections)))


def manage_users(
    user_to_remove: Annotated[
        str | None, create_option("--remove", "Forget all of this user's samples.", metavar="NAME")
    ] = None,
    as_json: JsonOption = False,
    model: ModelOption = None,
) -> None:
    """List the users who have trained the model, or remove one of them.

    Example: spamfilter users --remove ann@example.org
    """
    with create_filter(model) as spam_filter:
        if user_to_remove is not None:
            sample_count = spam_filter.remove_user(user_to_remove)
            typer.echo(
                f"Forgot the {format_count(sample_count, 'message')} of {sanitize_text(user_to_remove)}."
            )
        elif as_json:
            print_json(user.to_dict() for user in spam_filter.users())
        else:
            typer.echo(report.format_user_table(spam_filter.users()))


def export_model(
    file: Annotated[str, typer.Argument(help="The output file; - is standard output.")],
    model: ModelOption = None,
    user: Annotated[
        str | None, create_option("--user", "Only this user's samples, as a model.", metavar="NAME")
    ] = None,
) -> None:
    """Write the whole model as JSON Lines. The file is as private as the mail.

    Example: spamfilter export backup.jsonl
    """
    with create_filter(model, user=user) as spam_filter:
        spam_filter.export(file)
        print_warning(f"Exported {spam_filter.name} to {file}.")


def import_model(
    file: Annotated[typer.FileBinaryRead, typer.Argument(help="What `export` wrote; - is standard input.")],
    model: ModelOption = None,
    replace: Annotated[bool, create_option("--replace", "Overwrite a model that has been trained.")] = False,
) -> None:
    """Create a model from an export.

    Example: spamfilter import backup.jsonl --model restored.sqlite
    """
    with create_filter(model) as spam_filter:
        spam_filter.import_(file, replace)
        typer.echo(format_readiness(spam_filter.summary()))
