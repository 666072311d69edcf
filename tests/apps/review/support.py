"""A client that makes the requests of the page's scripts, and mail for it to review."""

from selectolax.lexbor import LexborHTMLParser
from werkzeug.test import Client

from spamfilter import Mail
from spamfilter.apps.review.security import AccessGuard


class PageClient:
    def __init__(self, application):
        guard = AccessGuard(application)
        self._client, self._prefix = Client(guard), f"/{guard.token}/"
        self.get("")

    def get(self, path, status=200, **parameters):
        response = self._client.get(self._prefix + path, query_string=parameters)
        assert response.status_code == status, response.text
        return response

    def post(self, path, status=200, **options):
        response = self._client.post(self._prefix + path, headers={"Origin": "http://localhost"}, **options)
        assert response.status_code == status, response.text
        return response

    def list_keys(self, view="queue", **parameters):
        """Return the keys of the rows of `view` by subject, after scoring the queue again."""
        rows = parse_html(self.get("api/items", view=view, rescore="", **parameters)).css(".item")
        return {row.css_first(".subject").text(): row.attributes["data-key"] for row in rows}

    def answer(self, key, label):
        return self.post("api/answer", json={"key": key, "label": label}).json

    def undo(self, result):
        return self.post("api/undo", json={"number": result["undo_number"]}).json


def parse_html(response):
    return LexborHTMLParser(response.text)


def extract_text(response):
    return " ".join(parse_html(response).text().split())


def build_newsletter(subject, words="garden tulip compost seedling trowel mulch hedge pond"):
    """Build a message whose words no test model knows, so that it is unsure."""
    return Mail(
        f"From: {words.split()[0]}@{words.split()[1]}\nSubject: {subject}\n\n{words}\n".encode(), subject
    )
