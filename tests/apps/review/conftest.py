from contextlib import ExitStack, closing

import pytest

from spamfilter import Filter
from spamfilter.apps.review.context import ReviewContext
from spamfilter.apps.review.queue import ReviewQueue
from spamfilter.apps.review.server import create_application
from spamfilter.apps.review.sources import SourceProvider
from spamfilter.apps.review.spool import MailSpool
from tests.apps.review.support import PageClient


@pytest.fixture
def open_client():
    """Provide a function that returns a `PageClient` for a model and the `mails` of its sources."""
    with ExitStack() as stack:

        def open_client(model, mails=(), user=None):
            spam_filter = stack.enter_context(Filter(model, user=user, weigh_later=True))
            provider = SourceProvider(spam_filter, stack.enter_context(closing(MailSpool())))
            if mails:
                provider.add_mails(mails, spam_filter)
            context = ReviewContext(spam_filter, ReviewQueue(spam_filter, provider), [])
            return PageClient(create_application(context))

        yield open_client
