"""Commands that evaluate the classifier. They never modify the user's model."""

from pathlib import Path
from typing import Annotated, Any

import typer

from spamfilter.cli import options
from spamfilter.cli.console import print_json, print_warning, track_progress, write_output
from spamfilter.cli.inputs import build_table_options, check_output_paths, create_filter, read_labeled_mails
from spamfilter.cli.options import create_option
from spamfilter.errors import ModelError
lazy from spamfilter.evaluation.crosscheck import TOLERANCE, run_crosscheck
lazy from spamfilter.evaluation.protocols import Evaluator, evaluate_model
lazy from spamfilter.model.metadata import Settings
lazy from spamfilter.report.charts import render_evaluation_page
lazy from spamfilter.report.evaluation import format_comparison, format_evaluation, format_scores
lazy from spamfilter.report.training import format_skip_counts


def _create_protocol_option(flag: str, help: str, **settings: Any) -> Any:
    return create_option(flag, help, rich_help_panel="Instead of one message at a time", **settings)


def evaluate_corpus(
    corpora: options.CorporaArgument = None,
    ham: options.HamOption = None,
    spam: options.SpamOption = None,
    method: options.MethodOption = None,
    alpha: options.AlphaOption = None,
    cost: options.CostOption = None,
    training_set_mb: options.TrainingSetSizeOption = None,
    batch_size: Annotated[
        int | None,
        _create_protocol_option("--batch", "Score N messages, then train on them.", metavar="N", min=1),
    ] = None,
    fold_count: Annotated[
        int | None, _create_protocol_option("--folds", "Stratified cross-validation.", metavar="K", min=2)
    ] = None,
    test_fraction: Annotated[
        float | None,
        _create_protocol_option(
            "--holdout", "Score this fraction; train on the rest.", metavar="FRACTION", min=0, max=1
        ),
    ] = None,
    save_path: Annotated[
        Path | None, _create_protocol_option("--save", "With --holdout, save the model here.", metavar="PATH")
    ] = None,
    use_existing: Annotated[
        bool, _create_protocol_option("--existing", "Score with your model, or --model, without training.")
    ] = False,
    model: options.ModelOption = None,
    label_noise_rate: Annotated[
        float,
        create_option(
            "--wrong-labels",
            "Flip this fraction of training labels, such as 0.03.",
            metavar="FRACTION",
            min=0,
            max=1,
        ),
    ] = 0,
    seed: Annotated[int, typer.Option("--seed", min=0, help="For shuffling, splitting and flipping.")] = 0,
    scores_path: Annotated[
        str | None,
        create_option("--scores", "Write each message's label, log odds and verdict.", metavar="FILE"),
    ] = None,
    as_json: options.JsonOption = False,
    html_path: Annotated[
        str | None, create_option("--html", "Also write a report with charts.", metavar="FILE")
    ] = None,
    workers: options.WorkersOption = None,
    text_column: options.TextColumnOption = None,
    label_column: options.LabelColumnOption = None,
    spam_labels: options.SpamLabelOption = None,
    ham_labels: options.HamLabelOption = None,
) -> None:
    """Measure the filter's accuracy on labeled mail: score each message, then train on it.

    Example: spamfilter evaluate --ham inbox.mbox --spam junk.mbox --html report.html
    """
    if sum([batch_size is not None, fold_count is not None, test_fraction is not None, use_existing]) > 1:
        raise typer.BadParameter("choose one of --batch, --folds, --holdout and --existing")
    if save_path and test_fraction is None:
        raise typer.BadParameter("--save requires --holdout")
    if use_existing and (method or alpha or cost or training_set_mb):
        raise typer.BadParameter("--existing uses the model's own --method, --alpha, --cost and --ledger-mb")
    if use_existing and label_noise_rate:
        raise typer.BadParameter("--existing does not train, so it cannot be combined with --wrong-labels")
    if save_path and save_path.exists():
        raise ModelError(f"{save_path} exists already; name a new file for --save")
    check_output_paths([scores_path, html_path], corpora, ham, spam)
    if model and not use_existing:
        print_warning(
            "The model is not used: evaluate starts from an empty one. Add --existing to score with it."
        )
    settings = Settings().with_overrides(method=method, alpha=alpha, cost=cost, ledger_mb=training_set_mb)
    table = build_table_options(text_column, label_column, spam_labels, ham_labels)
    mails, statistics = read_labeled_mails(corpora, ham, spam, table)
    if use_existing:
        with create_filter(model, workers) as spam_filter:
            result = evaluate_model(spam_filter, track_progress(mails, "Scoring"))
    else:
        mails = track_progress(mails, "Reading")
        evaluator = Evaluator(mails, settings, seed, workers or -1, track_progress, label_noise_rate)
        if fold_count:
            result = evaluator.cross_validate(fold_count)
        elif test_fraction is not None:
            result = evaluator.evaluate_holdout(test_fraction, save_path)
        else:
            keep_order = statistics.is_ordered and not (ham or spam)
            result = evaluator.evaluate_prequential(batch_size or 1, keep_order)

    for line in format_skip_counts(statistics):
        print_warning(line)
    if scores_path:
        write_output(scores_path, format_scores(result))
    if html_path:
        write_output(html_path, render_evaluation_page(result))
    if as_json:
        print_json([result.summary])
    elif "-" not in (scores_path, html_path):
        typer.echo(format_evaluation(result))


def crosscheck_corpus(
    corpora: options.CorporaArgument = None,
    ham: options.HamOption = None,
    spam: options.SpamOption = None,
    method: options.MethodOption = None,
    alpha: options.AlphaOption = None,
    user_count: Annotated[
        int,
        create_option(
            "--users",
            "N users train a tenth of the mail, and their views are checked too.",
            metavar="N",
            min=0,
            max=100,
        ),
    ] = 3,
    as_json: options.JsonOption = False,
    text_column: options.TextColumnOption = None,
    label_column: options.LabelColumnOption = None,
    spam_labels: options.SpamLabelOption = None,
    ham_labels: options.HamLabelOption = None,
) -> None:
    """Compare the log odds of held-out mail with scikit-learn's. Fails if they differ.

    Example: spamfilter crosscheck data/spamassassin --method textbook
    """
    settings = Settings().with_overrides(method=method, alpha=alpha)
    table = build_table_options(text_column, label_column, spam_labels, ham_labels)
    mails, _ = read_labeled_mails(corpora, ham, spam, table)
    result = run_crosscheck(track_progress(mails, "Reading"), settings, workers=-1, user_count=user_count)
    if as_json:
        print_json([{**result.to_dict(), "agrees": result.is_within_tolerance}])
    else:
        typer.echo(format_comparison(result, TOLERANCE))
    raise typer.Exit(0 if result.is_within_tolerance else 1)
