"""Commands that fetch training data, and add or remove training samples."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from spamfilter.cli import options
from spamfilter.cli.console import create_progress_bar, print_warning, track_progress
from spamfilter.cli.inputs import build_table_options, create_filter, read_labeled_mails, read_unlabeled_mails
from spamfilter.cli.options import create_option
from spamfilter.errors import LimitError, ModelError, NoModelError, SourceError
lazy from spamfilter.apps.imap.history import erase_messages
lazy from spamfilter.classification import Verdict
lazy from spamfilter.cli.account_sources import AccountSources
lazy from spamfilter.filter import Filter
lazy from spamfilter.inspection.samples import ID_LENGTH
lazy from spamfilter.mail.mime import iter_attached_messages, parse_mime_tree
lazy from spamfilter.mail.raw import Label, Mail
lazy from spamfilter.report import training as report
lazy from spamfilter.report.terminal import format_count, sanitize_text
lazy from spamfilter.sources import ReadStatistics
lazy from spamfilter.sources.download import OFFICIAL_URL, fetch_public_corpus
lazy from spamfilter.tokens.document import stream_documents
lazy from spamfilter.tokens.feature_set import PLAIN_WORDS

MAX_LISTED_MESSAGES = 10


def fetch_corpus(
    corpus: Annotated[str, typer.Argument(help="The only one so far is `spamassassin`.")],
    output_directory: Annotated[
        Path, typer.Option("--to", metavar="DIR", help="The output directory.")
    ] = Path("data/spamassassin"),
    mirror_url: Annotated[
        str | None, create_option("--mirror", "Another URL that serves the archives.", metavar="URL")
    ] = None,
) -> None:
    """Download the SpamAssassin public corpus.

    Example: spamfilter fetch spamassassin
    """
    if corpus.lower() != "spamassassin":
        raise typer.BadParameter(f"the only corpus to fetch is spamassassin, got {corpus!r}")
    with create_progress_bar("bytes") as progress_bar:
        task_id = progress_bar.add_task("Downloading")

        def show_progress(name: str, received_bytes: int, total_bytes: int | None) -> None:
            progress_bar.update(
                task_id, description=name, completed=received_bytes, total=total_bytes, refresh=True
            )

        path = fetch_public_corpus(output_directory, mirror_url or OFFICIAL_URL, show_progress)
    typer.echo(f"The corpus is in {path}. Next: spamfilter train {path} --model models/public.sqlite")


def train_model(
    corpora: options.CorporaArgument = None,
    ham: options.HamOption = None,
    spam: options.SpamOption = None,
    model: options.ModelOption = None,
    user: options.UserOption = None,
    method: options.MethodOption = None,
    alpha: options.AlphaOption = None,
    cost: options.CostOption = None,
    training_set_mb: options.TrainingSetSizeOption = None,
    site_user: Annotated[
        str | None,
        create_option("--site-user", "A user who trains for all users; '' for none.", metavar="NAME"),
    ] = None,
    is_correction: Annotated[bool, create_option("--sure", "Treat every label as a correction.")] = False,
    ham_ids: Annotated[
        list[str] | None, create_option("--ham-id", "A training sample that is ham.", metavar="ID")
    ] = None,
    spam_ids: Annotated[
        list[str] | None, create_option("--spam-id", "A training sample that is spam.", metavar="ID")
    ] = None,
    use_attached: Annotated[
        bool, create_option("--attached", "Train on the messages attached to these instead.")
    ] = False,
    must_exist: Annotated[bool, create_option("--existing", "Fail rather than create a model.")] = False,
    workers: options.WorkersOption = None,
    text_column: options.TextColumnOption = None,
    label_column: options.LabelColumnOption = None,
    spam_labels: options.SpamLabelOption = None,
    ham_labels: options.HamLabelOption = None,
) -> None:
    """Train on labeled mail, or correct a verdict. Creates the model if there is none.

    Example: spamfilter train --ham inbox.mbox --spam junk.mbox
    """
    changeable_settings = {"cost": cost, "ledger_mb": training_set_mb, "site_user": site_user}
    has_settings = any(value is not None for value in changeable_settings.values())
    settings = {"method": method, "alpha": alpha, **changeable_settings}
    account = AccountSources([*(corpora or ()), *(ham or ()), *(spam or ())], model)
    with (
        account,
        create_filter(account.model, workers, create=not must_exist, user=user, **settings) as spam_filter,
    ):
        ids_by_label: dict[Label, list[str]] = {"spam": spam_ids or [], "ham": ham_ids or []}
        message_ids = [*ids_by_label["spam"], *ids_by_label["ham"]]
        _check_message_ids(spam_filter, message_ids)
        lines: list[str] = []
        has_corrections = False
        if not use_attached:
            ham, spam, has_corrections = account.apply_corrections(spam_filter, ham, spam)
        if corpora or ham or spam or not (has_corrections or message_ids or has_settings):
            table = build_table_options(text_column, label_column, spam_labels, ham_labels)
            mails, statistics = read_labeled_mails(corpora, ham, spam, table, account)
            if use_attached:
                mails = _extract_attached_mails(mails)
            lines += _train_on_mails(spam_filter, mails, statistics, is_correction)
        elif not message_ids:
            lines += report.format_evictions(spam_filter.store_settings())
        for label, ids in ids_by_label.items():
            if ids:
                lines += report.format_training_result(spam_filter.relabel(ids, label))
        summary = spam_filter.summary()
        typer.echo(
            "\n".join([*lines, report.format_readiness(summary), *report.format_suspect_count(summary)])
        )


def _train_on_mails(
    spam_filter: Filter, mails: Iterator[Mail], statistics: ReadStatistics, is_correction: bool
) -> list[str]:
    """Train on `mails`. Return report lines, with the odds before and after for the first corrections."""
    previous_verdicts: list[tuple[Mail, Verdict]] = []

    def record_previous_verdicts() -> Iterator[Mail]:
        for mail in mails:
            if mail.sure and len(previous_verdicts) < MAX_LISTED_MESSAGES:
                with suppress(NoModelError):
                    previous_verdicts.append((mail, spam_filter.classify(mail)))
            yield mail

    result = spam_filter.learn_all(track_progress(record_previous_verdicts(), "Training"), is_correction)
    lines = [*report.format_source_counts(statistics), *report.format_rejections(result)]
    if not (result.ham or result.spam or result.known):
        for line in lines:
            print_warning(line)
        raise SourceError("found no mail to train on")
    lines += report.format_training_result(result)
    for mail, previous_verdict in previous_verdicts:
        lines.append(report.format_correction(previous_verdict, spam_filter.classify(mail)))
    return lines


def _check_message_ids(spam_filter: Filter, message_ids: list[str]) -> None:
    for message_id in message_ids:
        if spam_filter.learned([message_id]):
            continue
        display_id = sanitize_text(message_id)
        if any(spam_filter.metadata.user_scopes.sample_counts) and not spam_filter.user:
            raise ModelError(f"no sample of the site has the id {display_id}; for a user's, add --user")
        raise ModelError(f"no sample in the training set has the id {display_id}; name the message itself")


def _extract_attached_mails(mails: Iterable[Mail]) -> Iterator[Mail]:
    for mail in mails:
        try:
            attached = [mail._replace(raw=raw) for raw in iter_attached_messages(parse_mime_tree(mail.raw))]
            yield from attached or [mail._replace(refusal=mail.refusal or "it has no message attached")]
        except LimitError as error:
            yield mail._replace(refusal=str(error))


def forget_messages(
    sources: options.SourcesArgument = None,
    message_ids: Annotated[
        list[str] | None, create_option("--id", "A message's id, as `learned` lists it.", metavar="ID")
    ] = None,
    model: options.ModelOption = None,
    user: options.UserOption = None,
    text_column: options.TextColumnOption = None,
) -> None:
    """Remove messages from the model, and erase what it stored of them.

    Example: spamfilter forget private.eml
    """
    with AccountSources(sources, model) as account, create_filter(account.model, user=user) as spam_filter:
        spam_filter.open()  # reports a missing model before any mail is read
        names_by_id = {message_id.strip().lower(): message_id for message_id in message_ids or ()}
        recorded_ids = account.find_message_ids()
        names_by_id |= {message_id: source for source, message_id in recorded_ids.items()}
        sources = [source for source in sources or () if source not in recorded_ids]
        if sources or not names_by_id:
            mails = track_progress(read_unlabeled_mails(sources, text_column, account), "Reading")
            documents = stream_documents(mails, PLAIN_WORDS, spam_filter.workers)
            names_by_id |= {document.message_id: document.source for document in documents}
        forgotten_ids = spam_filter.forget_ids(names_by_id)
    history_only_ids = erase_messages(forgotten_ids | names_by_id.keys()) - forgotten_ids
    found_ids = forgotten_ids | history_only_ids
    unknown_names = [name for prefix, name in names_by_id.items() if not _matches_any_id(prefix, found_ids)]
    if forgotten_ids or not history_only_ids:
        typer.echo(f"Forgot {format_count(len(forgotten_ids), 'message')}.")
    if history_only_ids:
        typer.echo(f"Erased {format_count(len(history_only_ids), 'message')} that only `history` had.")
    if unknown_names:
        listing = ", ".join(map(sanitize_text, unknown_names[:MAX_LISTED_MESSAGES]))
        ellipsis = ", …" if len(unknown_names) > MAX_LISTED_MESSAGES else ""
        typer.echo(f"{format_count(len(unknown_names), 'message')} had not been learned: {listing}{ellipsis}")


def _matches_any_id(prefix: str, message_ids: set[str]) -> bool:
    if 0 < len(prefix) < ID_LENGTH:
        return any(message_id.startswith(prefix) for message_id in message_ids)
    return prefix in message_ids
