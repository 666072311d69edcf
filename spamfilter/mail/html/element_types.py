"""The HTML standard's categories of elements, compiled to bit masks so that one test covers many rules."""

from collections.abc import Iterable

from msgspec import Struct

HEADINGS = frozenset("h1 h2 h3 h4 h5 h6".split())
CLOSES_PARAGRAPH = HEADINGS.union(
    "address article aside blockquote center dd details dialog dir div dl dt fieldset figcaption figure"
    " footer form header hgroup hr li listing main menu nav ol p pre search section summary ul xmp".split()
)
VOID = frozenset("area basefont bgsound br embed hr image img input keygen param source track wbr".split())
RAW_TEXT = frozenset("style script title textarea template xmp iframe noembed noframes".split())
CHILDLESS = VOID | RAW_TEXT | {"base", "#cdata"}
IGNORED = frozenset("html head body frameset frame col colgroup link meta".split())
FORMATTING = frozenset("a b big code em font i nobr s small strike strong tt u".split())
CELLS = frozenset("td th caption".split())
ROW_GROUPS = frozenset("tbody thead tfoot".split())
TABLE_PARTS = CELLS | ROW_GROUPS | {"tr"}
FOSTER_PARENTING = ROW_GROUPS | {"table", "tr"}  # content directly in these is displayed before the table
FORMATTING_SCOPES = CELLS.union("applet marquee object foreignobject".split())
SCOPE_BOUNDARIES = FORMATTING_SCOPES | {"table"}  # inner tags close nothing outside them
SPECIAL = CLOSES_PARAGRAPH | TABLE_PARTS | SCOPE_BOUNDARIES | {"button", "select", "noscript"}
FOREIGN = frozenset(["svg", "math"])
CLOSES_FOREIGN = CLOSES_PARAGRAPH.union(
    FORMATTING - {"a"}, "br embed img meta ruby span sub sup table var".split()
)
LISTS = frozenset("ul ol dl menu dir".split())
LIST_ITEMS = {"li": ("li",), "dd": ("dd", "dt"), "dt": ("dd", "dt")}  # each with the siblings that it closes
NON_NESTING = frozenset("a nobr button option optgroup select rp rt".split())
USUAL_PARENTS = {"td": "tr", "th": "tr", "tr": "tbody", "tbody": "table", "table": "td"}

# All other names share the bit of "".
KNOWN_NAMES = sorted({""} | SPECIAL | CHILDLESS | IGNORED | FORMATTING | FOREIGN | NON_NESTING)
NAME_BITS = {name: 1 << index for index, name in enumerate(KNOWN_NAMES)}


class ElementType(Struct, frozen=True, gc=False):
    bit: int
    scope_mask: int  # the open elements that remain in scope inside it
    conflict_mask: int  # the open elements that its start tag may close
    usual_parent: str | None  # if set, a start tag under any other parent needs the standard's full rules
    is_table_part: bool
    is_foster_parenting: bool
    is_childless: bool


def build_mask(names: Iterable[str]) -> int:
    return sum({NAME_BITS[name] for name in names})


def _build_element_type(name: str) -> ElementType:
    scope_mask = -1
    if name in SCOPE_BOUNDARIES:
        scope_mask = build_mask(["form"] if name == "table" else ["form", "table", *TABLE_PARTS])
    conflicts = [*FOREIGN, *LIST_ITEMS.get(name, ()), *(HEADINGS if name in HEADINGS else ())]
    conflicts += ["p"] * (name in CLOSES_PARAGRAPH) + [name] * (name in NON_NESTING)
    has_own_rules = name in TABLE_PARTS or name in IGNORED or name == "form"
    usual_parent = USUAL_PARENTS.get(name, "" if has_own_rules else None)
    flags = (name in TABLE_PARTS, name in FOSTER_PARENTING, name in CHILDLESS)
    return ElementType(NAME_BITS[name], scope_mask, build_mask(conflicts), usual_parent, *flags)


ELEMENT_TYPES = {name: _build_element_type(name) for name in KNOWN_NAMES}
OTHER_TYPE = ELEMENT_TYPES[""]
