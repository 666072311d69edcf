import pytest
from hypothesis import given
from hypothesis import strategies as st

from spamfilter import Filter
from spamfilter.errors import SettingError
from spamfilter.user_names import normalize_user_name
from tests.support import run_command


@pytest.mark.parametrize(
    ("user", "expected"),
    [
        ("Alice", "alice"),
        (" alice+news+daily\n", "alice"),
        ("alice+news@Example.org", "alice@example.org"),
        ("alice+" + "x" * 300, "alice"),
        ("+15551234", "+15551234"),
        ("alice@a+b.example", "alice@a+b.example"),
    ],
)
def test_library_normalizes_user_name(user, expected):
    assert Filter("demo", user=user).user == Filter("demo").for_user(user).user == expected


@pytest.mark.parametrize("user", ["", " ", "\t\n", "\N{NO-BREAK SPACE}"])
def test_blank_user_name_is_an_error(user):
    for call in (lambda name: Filter("demo", user=name), Filter("demo").for_user, Filter("demo").remove_user):
        with pytest.raises(SettingError, match="blank"):
            call(user)


@given(st.text("aA+@ ").filter(str.strip))
def test_normalization_is_idempotent(user):
    assert normalize_user_name(normalize_user_name(user)) == normalize_user_name(user)


@pytest.mark.parametrize(
    "arguments",
    [
        ["export", "-"],
        ["info"],
        ["learned"],
        ["words"],
        ["classify"],
        ["explain"],
        ["forget"],
        ["train", "--ham", "-"],
    ],
    ids=lambda arguments: arguments[0],
)
def test_command_rejects_blank_user(arguments, small_model):
    result = run_command(*arguments, "--user", "", "--model", small_model.path, stdin=b"hello", status=2)
    assert b"the user name is blank" in result.stderr and not result.stdout
