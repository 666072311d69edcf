"""Search for the messages under 1 MB that cost most to parse:  python -m benchmarks.slowness [TABLE]...

A candidate is a template, such as a style sheet or a header, filled by repeating a few fragments. A mutation
search runs on small candidates, and the slowest of each template are then measured at full size in a
subprocess. The names select templates, each of which is one row.
"""

import random
import subprocess
import sys
import time
from itertools import count
from typing import NamedTuple

from benchmarks.tables import create_parser, print_table
from spamfilter.mail.message import parse_message
from spamfilter.tokens.feature_set import ALL_FEATURES
from spamfilter.tokens.matrix import build_matrix

SEARCH_SIZE_BYTES = 40_000
FULL_SIZES_BYTES = (130_000, 350_000, 1_000_000)  # the slowest may be one that just fits the work budget
POPULATION_SIZE = 3
FINALIST_COUNT = 2
TIMEOUT_SECONDS = 20
MEASUREMENT_SCRIPT = """
import sys
from benchmarks.slowness import time_tokenization
cpu_seconds = time_tokenization(sys.stdin.buffer.read())
[peak_kilobytes] = [line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")]
print(cpu_seconds, int(peak_kilobytes) / 1024)
"""

# In a fragment, # becomes an increasing integer, which defeats caches.
TAG_FRAGMENTS = (
    "<b>|</b>|<b id=#>|<p>|</p>|<div>|</div>|<i class=c#>|<a href=#>|<table>|<td>|<tr>|</table>"
    "|<li>|<svg>|<title>"
    "|<style>|</style>|<body a#>|<br>|<img alt=#>|<x#>|</x>|<!--|-->|<|>|x| |a#|=|'|&|&a|&#|<form>"
    "|</h1>|<bdo dir=rtl>"
    "|<p style=top:#px>|<font color=#>|<area>|<?|<meta |<style>i{top:#}</style>"
    "|<i style=float:left>|<text>|<![CDATA["
)
CSS_FRAGMENTS = (
    "a|a#|.c#|i| |,|{|}|;|:|(|)|[|]|'|/*|*/|\\|url(|>|+|*|@media |not | and |:not(|top:#px"
    "|color:rgb(#,1,1)|1|-"
    "|all:#;|display:none|font:|!|{top:#}|{all:a}|{color:red}|e|.|:after{content:|'a'|attr(a)"
)
HEADER_FRAGMENTS = (
    'a| |\n |\n|;|=|"|(|)|\\|*#|; a*#=b|=?utf-8?q?|=?x?q?=E9?=|=?gbk?b?|?=|\xe9|\x1b|[|*|spam'
    "|[spam]|\nTo: |\nX#:"
    "|\nname=|\nReceived: |\nCc: |%41|:"
)
PART_FRAGMENTS = (
    "\n|\n--b\n|\n--b|--|\n--b#\n|Content-Type: multipart/mixed; boundary=b#\n\n--b#\n"
    "|Content-Type: text/html\n\n"
    "|Content-Type: message/rfc822\n\n|Content-Transfer-Encoding: quoted-printable\n|a:|a|\xe9|<p>|=|=A|\nend"
    "|\nbegin 644 a\n|M|Content-Type: text/calendar\n\n|Content-Type: multipart/mixed; boundary=b\n\n--b\n"
)
TEXT_FRAGMENTS = "a| |\n|!|#|ж|о|免|ﷺ|㌀|é|\u0301|\u0316|\u202e|\u202b|\u202c|\u200f|א|𝐚|ｱ|⑽|>From |>| \n"
CALENDAR_FRAGMENTS = 'SUMMARY:|SUMMARY;|a|a=|;|,|"|\\|\n|\n |\r|:'
RTF_FRAGMENTS = "{|}|\\|\\'e9|\\u#|a|\\par |\\*"
BINARY_FRAGMENTS = "\x04|\x24|\x80|\x01|\0|\xff|\x01\x0f\x80\x06\0\0\0\0\0\0\0|\x02\x01\x09\x10\x01\0\0\0"
HTML_HEADER = "Content-Type: text/html\n\n"
TEMPLATES = {  # the prefix, the suffix and the fragments
    "tags": (HTML_HEADER, "x", TAG_FRAGMENTS),
    "tags under rules": (
        HTML_HEADER + "<style>" + "b *,i,div p{color:red}" * 300 + "</style>",
        "x",
        TAG_FRAGMENTS,
    ),
    "style sheet": (HTML_HEADER + "<style>", "{color:red}</style>" + "<i class=c1><a>x" * 500, CSS_FRAGMENTS),
    "style attribute": (HTML_HEADER + '<p style="', '">x', CSS_FRAGMENTS),
    "subject": ("From: a@b.c\nSubject: ", "\n\nx", HEADER_FRAGMENTS),
    "content type": ("Content-Type: text/plain (a)", ")\n\nx", HEADER_FRAGMENTS),
    "parts": ("Content-Type: multipart/mixed; boundary=b\n\n--b\n", "x", PART_FRAGMENTS),
    "text": ("Content-Type: text/plain; charset=utf-8; delsp=yes\n\n", "", TEXT_FRAGMENTS),
    "calendar": ("Content-Type: text/calendar\n\n", "", CALENDAR_FRAGMENTS),
    "RTF": ("Content-Type: text/rtf\n\n", "", RTF_FRAGMENTS),
    "TNEF": ("Content-Type: application/ms-tnef\n\n\x78\x9f\x3e\x22\0\0", "", BINARY_FRAGMENTS),
}


class Candidate(NamedTuple):
    template_name: str
    patterns: tuple[tuple[str, ...], ...]  # sequences of fragments, each repeated to an equal size

    def build_message(self, size_bytes: int) -> bytes:
        prefix, suffix, _ = TEMPLATES[self.template_name]
        codec = "utf-8" if self.template_name == "text" else "latin-1"
        raw = bytearray(prefix, codec)
        bytes_per_pattern = (size_bytes - len(prefix) - len(suffix)) // len(self.patterns)
        counter = count(random.randrange(1000))
        for pattern in self.patterns:
            unit, end_offset = "".join(pattern).encode(codec), len(raw) + bytes_per_pattern
            if b"#" not in unit:
                raw += unit * (bytes_per_pattern // len(unit))
            while len(raw) < end_offset - 3 * len(unit):
                raw += unit.replace(b"#", b"%d" % next(counter))
        return bytes(raw) + suffix.encode(codec)


def time_tokenization(raw: bytes) -> float:
    """Return the CPU seconds taken to parse and tokenize `raw`."""
    start_time = time.process_time()
    message = parse_message(raw)
    build_matrix([ALL_FEATURES.build_normalized_text(message, message.get_header(b"subject"))], ALL_FEATURES)
    return time.process_time() - start_time


def mutate_candidate(candidate: Candidate, rng: random.Random) -> Candidate:
    """Return `candidate` with one pattern added or changed."""
    patterns = list(candidate.patterns)
    should_change = patterns and rng.random() < len(patterns) / 3
    old_pattern = patterns.pop(rng.randrange(len(patterns))) if should_change else ()
    fragments = [fragment for fragment in old_pattern if rng.random() < 0.7]
    for fragment in rng.choices(TEMPLATES[candidate.template_name][2].split("|"), k=rng.randint(1, 2)):
        fragments.insert(rng.randint(0, len(fragments)), fragment)
    patterns.insert(rng.randint(0, len(patterns)), tuple(fragments))
    return candidate._replace(patterns=tuple(patterns))


def find_slowest(template_name: str, search_seconds: float, rng: random.Random) -> list[Candidate]:
    durations: dict[Candidate, float] = {}
    population: list[Candidate] = []
    deadline = time.process_time() + search_seconds
    while time.process_time() < deadline:
        parent = rng.choice(population) if population and rng.random() < 0.5 else Candidate(template_name, ())
        if (candidate := mutate_candidate(parent, rng)) not in durations:
            durations[candidate] = time_tokenization(candidate.build_message(SEARCH_SIZE_BYTES))
            population = sorted([*population, candidate], key=durations.get, reverse=True)[:POPULATION_SIZE]
    return population[:FINALIST_COUNT]


def measure_in_subprocess(raw: bytes) -> tuple[float, float]:
    """Return the CPU seconds and the peak megabytes of a process that tokenizes `raw`."""
    command = [sys.executable, "-c", MEASUREMENT_SCRIPT]
    try:
        output = subprocess.check_output(command, input=raw, timeout=TIMEOUT_SECONDS)
    except subprocess.TimeoutExpired:
        return float("inf"), 0
    cpu_seconds, megabytes = map(float, output.split())
    return cpu_seconds, megabytes


def main() -> None:
    parser = create_parser(__doc__, TEMPLATES)
    parser.add_argument("--seconds", type=float, default=10, help="search time per template")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    rng, rows = random.Random(arguments.seed), []
    for name in arguments.tables:
        results = [
            (*measure_in_subprocess(candidate.build_message(size_bytes)), candidate)
            for candidate in find_slowest(name, arguments.seconds, rng)
            for size_bytes in FULL_SIZES_BYTES
        ]
        cpu_seconds, _, slowest = max(results)
        peak_megabytes = max(megabytes for _, megabytes, _ in results)
        patterns = " then ".join(f"`{''.join(pattern)!a}`" for pattern in slowest.patterns)
        rows.append([name, f"{cpu_seconds:.2f}", f"{peak_megabytes:.0f}", patterns])
    print_table(["template", "seconds", "MB", "slowest repeated patterns"], rows)


if __name__ == "__main__":
    main()
