"""The documented options, methods and keys match the implementation."""

import json
import re

from typer.main import get_command

from spamfilter import Filter
from spamfilter.cli.application import app
from tests.support import ROOT, build_mails, generate_messages, run_json_command

PAGES = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
THIRD_PARTY_PAGES = ("recipes", "hosts", "speed", "development")


def parse_table_rows(page, heading):
    """Return the quoted names in each cell of the table under `heading` in `page`."""
    section = (ROOT / "docs" / page).read_text().partition(f"# {heading}\n")[2].partition("\n#")[0]
    cells = [line.split(" | ") for line in section.splitlines() if line.startswith("| ")][1:]
    assert cells
    return [[re.findall(r"`(\w+)[`(]", cell) for cell in row] for row in cells]


def test_documented_options_exist():
    root_command = get_command(app)
    commands = [root_command, *root_command.commands.values()]
    options = {name for command in commands for parameter in command.params for name in parameter.opts}
    for page in PAGES:
        if page.stem not in THIRD_PARTY_PAGES:
            documented_names = set(re.findall(r"`(?:spamfilter )?(?:\w+ )?(--[a-z0-9-]+)", page.read_text()))
            assert documented_names <= {*options, "--help"}, page.name


def test_documented_methods_exist():
    documented_names = {name for row in parse_table_rows("library.md", "Calls") for name in row[0]}
    assert documented_names - set(dir(Filter)) == {"Filter", "read"}


def test_json_output_has_documented_keys(small_model):
    small_model.for_user("ann").learn("Claim your cash prize", "spam")
    documented_keys = {row[0][0]: set(row[1]) for row in parse_table_rows("commands.md", "JSON")}
    for command in (["classify"], ["learned"], ["words", "cash"], ["info"], ["users"]):
        user_arguments = ["--user", "ann"] if command == ["info"] else []
        output = run_json_command(*command, *user_arguments, "--model", small_model.path, stdin=b"cash")
        assert set(output[0]) == documented_keys[command[0]]


def test_explanation_has_documented_keys(small_model):
    for name, label in (("ann", "spam"), ("bob", "ham")):
        small_model.for_user(name).learn("Claim your cash prize now", label)
    small_model.learn_all(mail._replace(public=True) for mail in build_mails(generate_messages(20, seed=1)))
    options = [
        "--user",
        "bob",
        "--precedents",
        "--without",
        "now",
        "--alpha",
        "2",
        "--model",
        small_model.path,
    ]
    [output] = run_json_command("explain", *options, stdin=b"Claim your cash prize now")
    documented_keys = {
        key: set(row[1]) for row in parse_table_rows("explanations.md", "JSON") for key in row[0]
    }
    assert set(output) == {*documented_keys, *small_model.classify("cash").to_dict()}
    for key in ("reasons", "clues", "precedents"):
        assert set(output[key][0]) == documented_keys[key]


def test_export_has_documented_keys(small_model, tmp_path):
    small_model.learn(generate_messages(1, seed=1)[0][1], "ham")
    small_model.export(tmp_path / "export")
    header, message, *_, token = map(json.loads, (tmp_path / "export").read_text().splitlines())
    documented_keys = [set(row[1]) for row in parse_table_rows("model.md", "The export format")]
    assert [set(header), set(message), set(token)] == [
        documented_keys[0],
        documented_keys[1],
        documented_keys[-1],
    ]
