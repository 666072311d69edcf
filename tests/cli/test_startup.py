"""What commands import, and the agreement of `filter`'s argument parser with typer."""

import os
import subprocess
import sys
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.main import get_command

from spamfilter.cli.application import app
from spamfilter.cli.delivery import filter_message, parse_filter_arguments
from tests.support import generate_messages, run_command

HEAVY_LIBRARIES = {"sklearn", "pandas", "scipy", "joblib", "rich", "jinja2", "flask", "prometheus_client"}
# Runs the entry point, and lists the loaded modules at exit.
LIST_MODULES = """
import atexit, sys
from spamfilter.cli import main
atexit.register(lambda: print(*sys.modules, file=sys.stderr))
main()
"""
ROOT_COMMAND = get_command(app)
FILTER_COMMAND = ROOT_COMMAND.commands["filter"]
ARGUMENTS = ["filter", "--model", "--user", "--model=a=b", "--user=", "--mod", "--", "-h", "ann", ""]


def run_and_list_modules(*arguments, status=0):
    command = [sys.executable, "-c", LIST_MODULES, *arguments]
    result = subprocess.run(command, input=generate_messages(2, seed=1)[1][1], capture_output=True)
    assert result.returncode == status, result.stderr
    return result.stdout, set(result.stderr.decode().split())


@pytest.mark.parametrize(
    "arguments",
    ["filter", "filter --model {}", "filter --user ann --model={}", "--model {} filter --user=ann"],
)
def test_filter_does_not_import_typer(arguments, small_model, monkeypatch):
    if arguments == "filter":
        monkeypatch.setenv("SPAMFILTER_MODEL", str(small_model.path))
    output, modules = run_and_list_modules(*(word.format(small_model.path) for word in arguments.split()))
    assert output.startswith(b"X-Spam-Flag: YES\n")
    assert "numpy" in modules
    assert not modules & {"typer", "pydantic", *HEAVY_LIBRARIES}


@pytest.mark.parametrize(
    ("command", "unused_packages"), [("filter", ["training"]), ("classify", ["training", "explanation"])]
)
def test_classification_imports_no_unused_package(command, unused_packages, small_model):
    _, modules = run_and_list_modules(command, "--model", small_model.path)
    assert "spamfilter.classification" in modules
    assert not modules & {f"spamfilter.{package}" for package in unused_packages}


def test_filter_does_not_import_typer_without_usable_model(tmp_path):
    (tmp_path / "corrupt").write_text("not a model")
    assert "typer" not in run_and_list_modules("filter")[1]
    assert "typer" not in run_and_list_modules("filter", "--model", tmp_path / "corrupt", status=75)[1]


def test_loading_all_commands_imports_no_numerical_library():
    _, modules = run_and_list_modules("--version")
    assert "typer" in modules
    assert not modules & {"numpy", *HEAVY_LIBRARIES}


def test_filter_help_and_usage_errors_come_from_typer():
    assert b"--user" in run_command("filter", "-h").stdout
    for arguments in (["--mod", "demo"], ["--model"], ["extra"]):
        assert b"X-Spam" not in run_command("filter", *arguments, status=2).stdout


def test_filter_parser_accepts_every_declared_option():
    assert [option.name for option in FILTER_COMMAND.params] == list(filter_message.__kwdefaults__)
    for option in FILTER_COMMAND.params:
        assert not option.is_flag and not option.multiple
        for flag in option.opts:
            assert parse_filter_arguments(["filter", flag, "value"]) == {option.name: "value"}


@given(st.lists(st.sampled_from(ARGUMENTS), max_size=2), st.lists(st.sampled_from(ARGUMENTS), max_size=4))
def test_filter_parser_agrees_with_typer(global_arguments, command_arguments):
    arguments = [*global_arguments, "filter", *command_arguments]
    if (options := parse_filter_arguments(arguments)) is None:
        return
    with patch.dict(os.environ), patch.object(FILTER_COMMAND, "callback") as callback:
        ROOT_COMMAND.main(arguments, standalone_mode=False)
        typer_options = callback.call_args.kwargs
        typer_model = typer_options["model"] or os.environ.get("SPAMFILTER_MODEL")
    assert (options.get("model") or None, options.get("user")) == (typer_model, typer_options["user"])
