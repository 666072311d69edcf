"""Run the manual's examples: `console` blocks in a shell, and `pycon` blocks in Python."""

import doctest
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support import ROOT, SPAMFILTER, generate_messages, write_mbox

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SEQUENTIAL_PAGES = {"tutorial"}  # each block uses the files of the earlier ones
NUMBER = re.compile(r" *(\d[\d,]*(?:\.\d+)?) *")
# A new release of the charset detector decodes a few messages of a real corpus differently.
CORPUS_TOLERANCE = 0.1


def find_code_blocks(language):
    """Return each block in `language`. Those of a page in `SEQUENTIAL_PAGES` are joined into one."""
    parameters = []
    for page in PAGES:
        blocks = re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.S | re.M)
        if page.stem in SEQUENTIAL_PAGES:
            blocks = ["".join(blocks)]
        parameters += [pytest.param(text, id=f"{page.stem}-{index}") for index, text in enumerate(blocks)]
    return parameters


def build_output_pattern(documented_output):
    """Return a pattern in which a line of three dots matches any lines, and each number is a group."""
    return "".join(
        r"(?:.*\n)*" if line == "...\n" else NUMBER.pattern.join(map(re.escape, NUMBER.split(line)[::2]))
        for line in documented_output.splitlines(keepends=True)
    )


def parse_numbers(texts):
    return [float(text.replace(",", "")) for text in texts]


@pytest.fixture(autouse=True)
def directory_with_mail(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(SPAMFILTER).parent}{os.pathsep}{os.environ['PATH']}")
    for name, mailbox_label in (("inbox", "ham"), ("junk", "spam")):
        messages = [raw for label, raw in generate_messages(200) if label == mailbox_label]
        write_mbox(tmp_path / f"{name}.mbox", messages)
    shutil.copytree(ROOT / "data" / "samples", tmp_path / "data" / "samples")
    write_mbox(tmp_path / "new.mbox", [raw for _, raw in generate_messages(4, seed=1)])


@pytest.mark.parametrize("block", find_code_blocks("console"))
def test_shell_examples(block, request, serve_directory):
    tolerance = 0
    for example in re.split(r"^\$ ", block, flags=re.M)[1:]:
        command, _, documented_output = example.partition("\n")
        if "spamfilter fetch" in command:
            command += f" --mirror {serve_directory(request.getfixturevalue('public_archive_directory'))}"
            tolerance = CORPUS_TOLERANCE
        output = subprocess.run(command, shell=True, check=True, stdout=subprocess.PIPE, text=True).stdout
        match = re.fullmatch(build_output_pattern(documented_output), output)
        assert match, f"{command}\n{output}"
        expected_numbers = parse_numbers(NUMBER.findall(documented_output))
        assert parse_numbers(match.groups()) == pytest.approx(expected_numbers, rel=tolerance, abs=0), output


@pytest.mark.parametrize(
    "page", [page for page in PAGES if "```pycon" in page.read_text()], ids=lambda page: page.stem
)
def test_python_examples(page):
    failure_count, example_count = doctest.testfile(str(page), module_relative=False)
    assert example_count
    assert not failure_count


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_resolve(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        headings = re.findall(
            r"^#+ (.*)", (page.parent / target if target else page).read_text(errors="replace"), re.M
        )
        anchors = [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
        assert not anchor or anchor in anchors
