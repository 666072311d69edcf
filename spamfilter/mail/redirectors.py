"""Known redirectors: the mail gateways and sites that wrap a target URL in one of their own.

Anyone can put a reputable URL into the query of their own site. So a wrapper is recognized by the parsed host
and the path of a service that redirects only to the embedded target, and never by its appearance.
"""

import re
from collections.abc import Callable
from functools import lru_cache
from itertools import islice
from typing import NamedTuple
lazy from urllib.parse import unquote

lazy from url import URL

from spamfilter.mail.encoding import decode_base64

MAX_HOST_CHARACTERS = 253  # the limit of DNS
GOOGLE_COUNTRY_DOMAIN = re.compile(
    r"(?<![^.])google\.(?:[a-z]{2}"
    r"|co\.(?:ao|bw|ck|cr|id|il|in|jp|ke|kr|ls|ma|mz|nz|th|tz|ug|uk|uz|ve|vi|za|zm|zw)"
    r"|com\.(?:a[fgru]|b[dhnorz]|c[ouy]|do|e[cgt]|fj|g[hit]|hk|jm|k[hw]|l[by]|m[mtxy]|n[agip]|om|p[aeghkry]"
    r"|qa|s[abglv]|t[jrw]|u[ay]|v[cn]))\Z"
)
URL_SAFE_BASE64 = bytes.maketrans(b"-_", b"+/")
PROOFPOINT_V2_ESCAPES = str.maketrans("-_", "%/")
PROOFPOINT_V3_PLACEHOLDER = re.compile(r"\*(?:\*([\w-]))?", re.A)


class Redirector(NamedTuple):
    path_pattern: str  # matches the start of the path; without `parameters`, its group is the target
    parameters: tuple[str, ...] = ()  # the query parameters that hold the target
    decode_target: Callable[[str], str] = str
    is_verified: bool = True  # false if the service ignores `parameters`, so that a sender can alter them

    def extract_targets(self, url: URL) -> list[str]:
        """Return every target in `url`, since the service may use any one of a repeated parameter."""
        if self.parameters:
            pairs = url.query_pairs if re.match(self.path_pattern, url.path) else []
            return [self.decode_target(value) for name, value in pairs if name in self.parameters]
        match = re.match(self.path_pattern, "/" + str(url).split("/", 3)[-1])
        return [self.decode_target(match[1])] if match else []


def _decode_percent(target: str) -> str:
    return unquote(target)


def _decode_base64(target: str) -> str:
    return decode_base64(target.encode().translate(URL_SAFE_BASE64)).decode(errors="replace")


def _decode_bing(target: str) -> str:
    return _decode_base64(target.removeprefix("a1"))


def _decode_proofpoint_v2(target: str) -> str:
    return unquote(target.translate(PROOFPOINT_V2_ESCAPES))


def _decode_proofpoint_v3(target: str) -> str:
    """Restore the characters that `*` (one) and `**A` (two or more) replace, from the base64 after `__;`."""
    template, _, suffix = target.partition("__;")
    characters = iter(_decode_base64(suffix.partition("!")[0]))

    def take_characters(match: re.Match[str]) -> str:
        count = ord(_decode_base64(f"AAA{match[1]}")[-1]) + 2 if match[1] else 1
        return "".join(islice(characters, count))

    return PROOFPOINT_V3_PLACEHOLDER.sub(take_characters, template)


def _decode_amp(target: str) -> str:
    return unquote(f"https://{target[2:]}" if target.startswith("s/") else f"http://{target}")


# A domain includes its subdomains.
DOMAINS_BY_REDIRECTOR = {
    # Mail gateways
    Redirector("/", ("url",)): "safelinks.protection.outlook.com safelinks.protection.office365.us"
    " safelinks.protection.partner.outlook.cn safelinks.protection.apps.mil linklock.titanhq.com",
    Redirector("/evergreen-assets/safelinks/", ("url",)): "teams.cdn.office.net",
    Redirector("/v1/url$", ("u",)): "urldefense.proofpoint.com urldefense.com urldefense.us",
    Redirector("/v2/url$", ("u",), _decode_proofpoint_v2): "urldefense.proofpoint.com urldefense.com"
    " urldefense.us",
    Redirector("/v3/__(.+)", (), _decode_proofpoint_v3): "urldefense.proofpoint.com urldefense.com"
    " urldefense.us",
    Redirector("/url$", ("a",)): "linkprotect.cudasvc.com",
    Redirector("/[^/?#]+/([^?#]+)", (), _decode_percent): "secure-web.cisco.com",
    Redirector("/", ("u",), _decode_base64): "protection.sophos.com",
    Redirector("/wis/clicktime/", ("url",)): "trendmicro.com",
    Redirector("/", ("u",)): "clicktime.symantec.com protect.fireeye.com protect2.fireeye.com"
    " scanmail.trustwave.com urlsand.esvalabs.com link.edgepilot.com",
    Redirector(r"/v2/(?:r\d+/)?___(.+?)___\."): "protect.checkpoint.com url.avanan.click",
    Redirector("/scan/(?:ux/)?([^/?#]+)", (), _decode_base64): "linkscan.io gravityzone.bitdefender.com",
    Redirector("/(https?:.+)"): "safe.menlosecurity.com",
    Redirector("/(?:s/|link$|Warning$)", ("domain", "Domain"), is_verified=False): "mimecast.com"
    " mimecastprotect.com inky.com defend.egress.com",
    Redirector("/mail/client/", ("redirectUrl",)): "deref-gmx.net deref-gmx.com deref-web.de deref-mail.com",
    # Search engines and page caches
    Redirector("/url$", ("q", "url")): "google.com",
    Redirector("/(?:translate|website)$", ("u",)): "translate.google.com",
    Redirector("/amp/([^?#]+)", (), _decode_amp): "google.com",
    Redirector("/[cvi]/([^?#]+)", (), _decode_amp): "cdn.ampproject.org bing-amp.com",
    Redirector("/(?:pagead/aclk|pcs/click|aclk)$", ("adurl",)): "googleadservices.com doubleclick.net",
    Redirector("/ck/a$", ("u",), _decode_bing): "bing.com",
    Redirector("/[^?#]*?/RU=([^/]+)", (), _decode_percent): "r.search.yahoo.com",
    Redirector("/l/?$", ("uddg",)): "duckduckgo.com",
    # Social networks
    Redirector(r"/(?:l\.php|flx/warn/?)$", ("u",)): "facebook.com messenger.com",
    Redirector("/$", ("u",)): "l.instagram.com l.threads.net l.threads.com l.wl.co",
    Redirector("/redirect$", ("q",)): "youtube.com",
    Redirector("/(?:redir/redirect|safety/go)/?$", ("url",)): "linkedin.com",
    Redirector("/link(?:/v2)?/?$", ("target",)): "tiktok.com",
    Redirector(r"/away(?:\.php)?$", ("to",)): "vk.com vk.ru",
    Redirector("/linkfilter/?$", ("url", "u")): "steamcommunity.com",
    Redirector("/(?:link$|t3_)", ("url",)): "slack-redir.net out.reddit.com",
    Redirector("/redirect$", ("z",)): "t.umblr.com",
    Redirector(r"/\?(https?:.+)"): "href.li",
    # Click trackers
    Redirector("/C?L0/([^/]+)", (), _decode_percent): "awstrack.me govdelivery.com",
}
REDIRECTORS = [
    (f".{domain}", redirector)
    for redirector, domains in DOMAINS_BY_REDIRECTOR.items()
    for domain in domains.split()
]


DOMAIN_SUFFIXES = tuple(suffix for suffix, _ in REDIRECTORS)


def find_redirectors(host: str) -> tuple[Redirector, ...]:
    """Return the redirectors on `host`."""
    return _look_up_redirectors(host[-MAX_HOST_CHARACTERS:])


@lru_cache(4096)
def _look_up_redirectors(host: str) -> tuple[Redirector, ...]:
    host = "." + GOOGLE_COUNTRY_DOMAIN.sub("google.com", host.lower().removesuffix("."))
    if not host.endswith(DOMAIN_SUFFIXES):
        return ()
    return tuple(redirector for suffix, redirector in REDIRECTORS if host.endswith(suffix))
