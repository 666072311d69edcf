"""Sources that name a message of an IMAP account: MAILBOX#UID, or an id from `history`."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import accumulate
from pathlib import Path
from typing import Self

import typer

from spamfilter.errors import NoModelError, SettingError
from spamfilter.paths import get_default_model_path, is_same_model
lazy from spamfilter.apps.imap.account import Account, find_accounts
lazy from spamfilter.apps.imap.service import AccountService
lazy from spamfilter.filter import Filter
lazy from spamfilter.mail.raw import Label, Mail
lazy from spamfilter.report import training as report
lazy from spamfilter.report.terminal import sanitize_text

REFERENCE_PATTERN = re.compile(r".+#[0-9]+|[0-9a-fA-F]{6,32}")


class AccountSources:
    """Those of `sources` that name mail of an account. `model` chooses among several accounts."""

    def __init__(self, sources: Iterable[str | None] | None, model: str | None = None) -> None:
        self._model_option = model
        references = [source for source in sources or () if source and _is_reference(source)]
        services = [AccountService(account) for account in find_accounts()] if references else []
        matches = {reference: self._select_service(reference, services) for reference in references}
        self._services = {reference: service for reference, service in matches.items() if service}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for service in self._services.values():
            service.close()

    def __contains__(self, source: str) -> bool:
        return source in self._services

    @property
    def model(self) -> str | None:
        """The model for the command: the one that the user named, else that of the messages' account."""
        models = {service.account.model for service in self._services.values()}
        is_named = self._model_option or os.environ.get("SPAMFILTER_MODEL")
        return models.pop() if len(models) == 1 and not is_named else self._model_option

    def read_mails(self, source: str, label: Label | None = None) -> Iterator[Mail]:
        mail = self._services[source].fetch_message(source)
        yield mail._replace(label=label, sure=label is not None, mailbox="")

    def find_message_ids(self) -> dict[str, str]:
        """Return by source the ids that the history has, also of messages that have left the server."""
        message_ids = {source: service.find_message_id(source) for source, service in self._services.items()}
        return {source: message_id for source, message_id in message_ids.items() if message_id}

    def apply_corrections(
        self, spam_filter: Filter, ham: list[str] | None, spam: list[str] | None
    ) -> tuple[list[str], list[str], bool]:
        """Correct the mail whose account uses `spam_filter`.

        Return the other sources of `ham` and `spam`, and whether any message was corrected.
        """
        other_sources: dict[Label, list[str]] = {"ham": [], "spam": []}
        corrections = []
        sources_by_label: dict[Label, list[str] | None] = {"spam": spam, "ham": ham}
        for label, sources in sources_by_label.items():
            for source in sources or ():
                service = self._services.get(source)
                if service and not spam_filter.user and _uses_model(service.account, self.model):
                    corrections.append((source, label, service.fetch_message(source)))
                else:
                    other_sources[label].append(source)
        for source, label, mail in corrections:  # each is reported at once, since a later one may fail
            typer.echo("\n".join(self._correct_message(source, label, mail, spam_filter)))
        return other_sources["ham"], other_sources["spam"], bool(corrections)

    def _correct_message(self, source: str, label: Label, mail: Mail, spam_filter: Filter) -> list[str]:
        """Train and move the message at `source`, and return the lines of the report."""
        service, previous_verdict = self._services[source], None
        with suppress(NoModelError):
            previous_verdict = spam_filter.classify(mail)
        result = service.correct_message(source, label)
        lines = list(report.format_training_result(result.training))
        if previous_verdict:
            lines.append(report.format_correction(previous_verdict, spam_filter.classify(mail)))
        if result.target_mailbox:
            lines.append(sanitize_text(f"Moved {mail.source} to {result.source}."))
        return lines

    def _select_service(self, reference: str, services: list[AccountService]) -> AccountService | None:
        matches = [service for service in services if service.is_known_reference(reference)]
        if len(matches) <= 1:
            return next(iter(matches), None)
        chosen = [service for service in matches if _uses_model(service.account, self._model_option)]
        if len(chosen) != 1:
            names = "; ".join(service.account.settings.name for service in matches)
            raise SettingError(
                f"{reference} may be in several accounts ({names}); give its id from `history`"
            )
        return chosen[0]


def select_accounts(model: str | None, user: str | None) -> list[Account]:
    """Return the accounts that filter with `model`. A `user` selects the account that has it as its login."""
    accounts = find_accounts(user=user)
    if accounts and user and not model:
        model = accounts[0].model
    return [account for account in accounts if _uses_model(account, model)]


def _is_reference(source: str) -> bool:
    """Return whether `source` has the form of a reference, and names neither a file nor a part of one."""
    if not REFERENCE_PATTERN.fullmatch(source) or os.path.lexists(source):
        return False
    paths = accumulate(source.split("#"), "{}#{}".format)
    return not any(os.path.lexists(path) and not Path(path).is_dir() for path in paths)


def _uses_model(account: Account, model: str | None) -> bool:
    return is_same_model(account.model, model or get_default_model_path())
