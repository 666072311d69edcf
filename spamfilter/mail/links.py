"""Resolve links to their destinations, by the WHATWG URL Standard and without any network access."""

import re
from collections.abc import Sequence
lazy from urllib.parse import unquote

lazy from url import URL, URLError

from spamfilter.mail.budget import BudgetExceededError, WorkBudget
from spamfilter.mail.redirectors import MAX_HOST_CHARACTERS, find_redirectors

STEPS_PER_URL = 5
PARSED_CHARACTERS_PER_STEP = 20
UNWRAPPED_CHARACTERS_PER_STEP = 2
MAX_LINK_CHARACTERS = 100
WEB_SCHEMES = ("http", "https")
TEXT_HOST = re.compile(r"://([\w.-]++)")  # several times faster to search for than TEXT_URL
TEXT_URL = re.compile(r"""(?i:https?)://([\w.-]++)[^\s<>"]*(?<![.,;:)\]'])""")
BARE_HOST = re.compile(r"[\w-]++(?:\.[\w-]++)++(?::\d++)?(?:[/?#]|\Z)")
EMBEDDED_URL = re.compile(r"https?(?::|-3a)")


def resolve_links(links: Sequence[str], base_url: str, budget: WorkBudget) -> list[str]:
    """Return the destinations of `links`. A link that is invalid, or past `budget`, is returned unchanged."""
    base = _parse_url(base_url) if base_url else None
    destinations = []
    for index, link in enumerate(links):
        if link.startswith("data:"):  # an embedded image, which may be megabytes long
            destinations.append(link)
            continue
        try:
            budget.spend(STEPS_PER_URL + (len(link) + len(base_url)) // PARSED_CHARACTERS_PER_STEP)
            url = _parse_url(link, base)
            destinations += _follow_redirects(url, budget) if url else [link]
        except BudgetExceededError:
            return [*destinations, *links[index:]]
    return destinations


def unwrap_text_links(text: str, budget: WorkBudget) -> tuple[str, list[str]]:
    """Replace each redirector's URL in the plain `text` by its destination, and list the destinations."""
    links: list[str] = []
    if not any(map(find_redirectors, TEXT_HOST.findall(text))):
        return text, links

    def unwrap_link(match: re.Match[str]) -> str:
        if not find_redirectors(match[1]):
            return match[0]
        destinations = resolve_links([match[0]], "", budget)
        if destinations in ([match[0]], [str(_parse_url(match[0]))]):
            return match[0]
        links.extend(destinations)
        return " ".join(destinations)

    return TEXT_URL.sub(unwrap_link, text), links


def abbreviate_link(link: str) -> str:
    """Return the part of the resolved `link` that is evidence: its whole host, and the start of its path.

    The query differs for each recipient, and a URL inside the path is not where the link leads.

    >>> abbreviate_link("https://a.example/caf%C3%A9/https://b.example/?user=7")
    'https://a.example/café/'
    """
    host_end = link.find("/", len("https://"), MAX_HOST_CHARACTERS + len("https://:65535/"))
    link = link[: max(host_end, MAX_LINK_CHARACTERS)].partition("?")[0]
    if "%" in link:
        link = unquote(link)
    embedded_url = EMBEDDED_URL.search(link.lower(), max(host_end, 1))
    return link[: embedded_url.start()] if embedded_url else link


def _parse_url(link: str, base: URL | None = None) -> URL | None:
    """Parse `link` as a webmail page does, and remove its user name and password."""
    try:
        url = URL.parse(f"https:{link}" if base is None and link.startswith("//") else link, base)
        return url.with_password(None).with_username("") if url.username or url.password else url
    except URLError, ValueError:
        return None


def _follow_redirects(url: URL, budget: WorkBudget) -> list[str]:
    """Return where `url` leads, through any depth of redirectors."""
    destinations, pending_urls = [], [url]
    while pending_urls:
        url = pending_urls.pop()
        link, is_destination = str(url), True
        if redirectors := find_redirectors(url.host_str or ""):
            budget.spend(STEPS_PER_URL + len(link) // UNWRAPPED_CHARACTERS_PER_STEP)
        for redirector in redirectors:
            if targets := list(filter(None, map(_parse_target, redirector.extract_targets(url)))):
                pending_urls += reversed(targets)
                is_destination = not redirector.is_verified
                break
        if is_destination:
            destinations.append(link)
    return destinations


def _parse_target(target: str) -> URL | None:
    """Parse a redirector's `target`, whose scheme may be missing."""
    url = _parse_url(f"http://{target}" if BARE_HOST.match(target) else target)
    return url if url and url.scheme in WEB_SCHEMES else None
