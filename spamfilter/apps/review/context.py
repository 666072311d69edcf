"""The state that the routes share, and their access to it."""

from dataclasses import dataclass, field

from flask import current_app

from spamfilter.apps.imap.service import AccountService
from spamfilter.apps.review.queue import ReviewQueue
from spamfilter.filter import Filter
from spamfilter.inspection.vocabulary import Word

EXTENSION_NAME = "review"


@dataclass
class ReviewContext:
    spam_filter: Filter
    queue: ReviewQueue
    services: list[AccountService]
    top_words: tuple[str, list[Word]] = field(default=("", []))  # with the revision that they are of


def get_context() -> ReviewContext:
    return current_app.extensions[EXTENSION_NAME]
