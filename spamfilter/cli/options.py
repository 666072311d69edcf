"""Options and arguments that several commands share. Each has an explicit name, since names are public."""

from typing import Annotated, Any, Literal

import typer


def create_option(flag: str, help: str, *, metavar: str | None = None, **settings: Any) -> Any:
    return typer.Option(flag, help=help, metavar=metavar, show_default=False, **settings)


def _create_table_option(flag: str, help: str, metavar: str) -> Any:
    return create_option(flag, help, metavar=metavar, rich_help_panel="Tables")


SourcesArgument = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[SOURCE]...", help="Messages, mailboxes, directories or tables. Default: standard input."
    ),
]
CorporaArgument = Annotated[
    list[str] | None, typer.Argument(metavar="[CORPUS]...", help="Mail that carries its own labels.")
]
ModelOption = Annotated[
    str | None,
    create_option(
        "--model",
        "A file, a postgresql:// URL or `demo`. Default: $SPAMFILTER_MODEL, else your own.",
        metavar="PATH",
    ),
]
UserOption = Annotated[
    str | None, create_option("--user", "Act as this user of a shared model.", metavar="NAME")
]
HamOption = Annotated[
    list[str] | None, create_option("--ham", "Good mail. May be repeated.", metavar="SOURCE")
]
SpamOption = Annotated[list[str] | None, create_option("--spam", "Spam. May be repeated.", metavar="SOURCE")]
JsonOption = Annotated[bool, create_option("--json", "Print JSON, a line for each result.")]
PriorOption = Annotated[
    float | None, create_option("--prior", "The prior probability of spam, such as 0.2.", metavar="P")
]
MethodOption = Annotated[
    Literal["weighted", "textbook"] | None, create_option("--method", "For a new model. Default: weighted.")
]
AlphaOption = Annotated[
    float | None, create_option("--alpha", "Smoothing for a new model. Default: 1, Laplace's.", metavar="A")
]
CostOption = Annotated[
    float | None,
    create_option(
        "--cost", "Losing one good message is as bad as this many spams. Default: 50.", metavar="N"
    ),
]
TrainingSetSizeOption = Annotated[
    float | None, create_option("--ledger-mb", "The training set's size limit. Default: 80.", metavar="MB")
]
WorkersOption = Annotated[
    int | None,
    create_option("--workers", "Processes for bulk work. Default: one per core.", metavar="N", min=1),
]
TextColumnOption = Annotated[
    str | None,
    _create_table_option("--text-column", "The column with the text: its name or number.", "COLUMN"),
]
LabelColumnOption = Annotated[
    str | None, _create_table_option("--label-column", "The column with the labels, or `none`.", "COLUMN")
]
SpamLabelOption = Annotated[
    list[str] | None, _create_table_option("--spam-label", "A label that means spam.", "LABEL")
]
HamLabelOption = Annotated[
    list[str] | None, _create_table_option("--ham-label", "A label that means ham.", "LABEL")
]
