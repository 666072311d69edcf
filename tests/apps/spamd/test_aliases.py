"""Alias tables, with Postfix's `postalias` as the reference."""

import random
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from spamfilter.apps.spamd.aliases import AliasResolver, parse_aliases
from tests.support import skip_unless_ci

FIXTURES = sorted(Path(__file__).with_name("aliases").iterdir())
TABLE = """\
info: sales
sales: Alice Smith <alice+sales>
sales+eu: bob
team: alice bob
both: info, sales
bob: \\bob, bob@elsewhere.example
tickets: "|/usr/bin/tracker --queue a"
archive: /var/mail/archive
staff: :include:/etc/staff
ping: pong
pong: ping
ann@example.org ann@example.org
@example.org carol@example.org
@old.example @example.org
"""


@pytest.mark.parametrize("path", FIXTURES, ids=lambda path: path.name)
@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_sales_is_alice(path, encoding, newline, tmp_path):
    (tmp_path / "aliases").write_text(path.read_text(), encoding, newline=newline)
    assert AliasResolver(tmp_path / "aliases").resolve_user("sales") == "alice"


def test_address_resolves_to_its_one_mailbox(tmp_path):
    (tmp_path / "aliases").write_text(TABLE)
    expected = dict.fromkeys(["Info+news", "both", "alice+x"], "alice")
    expected |= dict.fromkeys(["sales+eu", "bob"], "bob")
    expected |= dict.fromkeys(["team", "tickets", "archive", "staff", "ping"])
    expected |= dict.fromkeys(["ann+x@example.org", "ann@old.example"], "ann@example.org")
    expected |= {"anyone@example.org": "carol@example.org", "sales@a.example": "sales@a.example"}
    resolver = AliasResolver(tmp_path / "aliases")
    assert {address: resolver.resolve_user(address) for address in expected} == expected


def generate_entry(rng, name):
    def generate_gap():
        return rng.choice(["", " ", "\t", "\n ", "\n\n\t", "\n# was: x\n ", "\n  # note\n\t", " (a, (b)) "])

    forms = ["{}", '"{}"', "\\{}", "{}@example.org", "Jo Doe <{}>", '"Doe, Jo" <{}>', '"|run {}"', "/var/{}"]
    destinations = [rng.choice(forms).format(rng.choice(["alice", "Bob", "c.d+e"])) for _ in range(3)]
    separator = rng.choice([",", f"{generate_gap()},{generate_gap()}", " # x, ", " x, "])
    value = separator.join(destinations[: rng.choice([0, 1, 1, 1, 2, 3])])
    key = rng.choice([name, name.upper(), f'"{name}"', f'"{name} x"'])
    return f"#{name}: bob\n{key}{generate_gap()}:{generate_gap()}{value}{generate_gap()}\n"


def test_random_table_is_parsed_as_postalias_parses_it(tmp_path):
    if not shutil.which("postalias"):
        skip_unless_ci("postalias")
    rng = random.Random(0)
    text = "".join(generate_entry(rng, f"name{rng.randrange(500)}") for _ in range(1000))
    (tmp_path / "aliases").write_text(text)
    (tmp_path / "main.cf").write_text("compatibility_level = 3\nmyhostname = test.invalid\n")
    command = ["postalias", "-c", tmp_path, "-o"]
    subprocess.run([*command, f"hash:{tmp_path}/aliases"], check=True, capture_output=True)
    keys = "".join(f"name{index}{suffix}\n" for index in range(500) for suffix in ("", " x"))
    query = [*command, "-q", "-", f"hash:{tmp_path}/aliases"]
    output = subprocess.run(query, input=keys, check=True, capture_output=True, text=True).stdout
    rows = [line.lower().split(":\t") for line in output.splitlines()]
    expected = {key: split_postalias_value(value) for key, value in rows}
    assert len(expected) > 300
    assert parse_aliases(text) == expected


def split_postalias_value(value):
    """Split a value in the form that `postalias` stores, given the names and comments of `generate_entry`."""
    return shlex.split(re.sub(r'\(a, \(b\)\)|"doe, jo"|jo doe|[,<>]', " ", value))
