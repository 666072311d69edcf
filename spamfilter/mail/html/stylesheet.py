"""Match a document's style rules against its elements.

All selectors are matched at once, by one addition. Each compound selector has a bit field in a long integer:
one bit for each feature that it requires, and a carry bit on top. An element sets the bits of its features.
Adding one to the fields of the active compounds then sets the carry bit of exactly those that it matches. The
next higher field is the selector's next compound, which that match activates.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from spamfilter.mail.budget import BudgetExceededError, WorkBudget
from spamfilter.mail.html.cache import ENTRY_OVERHEAD_CHARACTERS, SizeBoundedCache
from spamfilter.mail.html.css_lexer import escape_identifier, estimate_lexing_steps, simplify_css
from spamfilter.mail.html.css_properties import PROPERTY_NAMES
from spamfilter.mail.html.selectors import Selector, evaluate_media_queries, parse_selectors
from spamfilter.mail.html.tokenizer import Tag, decode_references

MAX_SELECTOR_BITS = 16_000

TEXT_AND_BRACE = re.compile(r"([^{}]*+)([{}]|\Z)")
STATEMENTS = re.compile(r"(?:\s++|<!--|-->|@[^;]*+;)*+")
# Most rules set only spacing, widths and typefaces. They cannot hide text, and are skipped for speed.
RELEVANT_DECLARATION = re.compile(
    r";\s*+(?!(?:margin|padding|width)[\w-]*+\s*+:(?:[^;\d-]|-(?!\d)|\d{1,3}+(?!\d))*+(?:;|$))"
    rf"(?:-webkit-)?(?:{'|'.join(PROPERTY_NAMES)})\s*+:"
)
GROUPING_AT_RULE = re.compile(r"@(?:supports|layer|container|scope)\b", re.I)

type StyleSources = tuple[tuple[str, bool], ...]  # each <style>'s CSS, and whether it applies on all screens
# Simplified declaration blocks in ascending priority, each with whether it certainly applies.
type MatchedRules = tuple[tuple[str, bool], ...]
type Block = tuple[str, bool | None]  # its selectors, and whether it applies on screens: None is "possibly"


class Rule(NamedTuple):
    priority: tuple[tuple[int, int, int], int]  # specificity, then source order
    css: str
    is_certain: bool


class Stylesheet:
    """The compiled rules of a document. Documents with the same CSS share an instance."""

    def __init__(self, sources: StyleSources, is_quirks_mode: bool) -> None:
        self.is_quirks_mode = is_quirks_mode
        self.rules: dict[int, Rule] = {}  # by the index of the carry bit of their selector's last compound
        self.masks_by_feature: dict[str, int] = {}
        self.masks_by_class_list: dict[str, int] = {}
        self.bit_count = 0
        self.first_mask = self.descendant_mask = self.pseudo_element_mask = (
            0  # sets of compounds, by their lowest bit
        )
        self.final_mask = self.nonfinal_mask = 0  # sets of compounds, by their carry bit
        rules = (rule for source in sources for rule in _iter_rules(*source))
        for order, (selectors, css, is_certain) in enumerate(rules):
            for selector in SELECTOR_CACHE[selectors, is_quirks_mode]:
                rule = Rule((selector.specificity, order), css, is_certain and selector.is_exact)
                self._add_rule(selector, rule)
        self.attribute_names = {feature[1:] for feature in self.masks_by_feature if feature[0] == "["}
        self.steps_per_element = self.bit_count // 1000
        STYLESHEET_CACHE.add_size(self.bit_count * len(self.masks_by_feature) // 16)

    def _add_rule(self, selector: Selector, rule: Rule) -> None:
        bit = 1 << self.bit_count
        self.first_mask |= bit
        for features, is_child in selector.compounds:
            self.bit_count += len(features) + 1
            if self.bit_count > MAX_SELECTOR_BITS:
                raise BudgetExceededError
            if not is_child:
                self.descendant_mask |= bit
            elif "::before" in features or "::after" in features:
                self.pseudo_element_mask |= bit
            for feature in features:
                self.masks_by_feature[feature] = self.masks_by_feature.get(feature, 0) | bit
                bit <<= 1
            self.nonfinal_mask |= bit
            bit <<= 1
        self.nonfinal_mask ^= bit >> 1
        self.final_mask |= bit >> 1
        self.rules[self.bit_count - 1] = rule

    def match_element(self, active_mask: int, tag: Tag) -> tuple[int, int]:
        """Return the mask of the rules that `tag` matches, and the `active_mask` of its children."""
        attributes, masks = tag.attributes, self.masks_by_feature
        feature_mask = masks.get(tag.name, 0)
        if classes := attributes.get("class"):
            if (class_mask := self.masks_by_class_list.get(classes)) is None:
                STYLESHEET_CACHE.add_size(len(classes) + self.bit_count // 8 + ENTRY_OVERHEAD_CHARACTERS)
                class_mask = self.masks_by_class_list[classes] = self._compute_feature_mask(".", classes)
            feature_mask |= class_mask
        if "id" in attributes:
            feature_mask |= self._compute_feature_mask("#", attributes["id"])
        if self.attribute_names:
            for name in self.attribute_names.intersection(attributes):
                feature_mask |= masks[f"[{name}"]
        if tag.name[0] == ":":  # `*` matches no pseudo-element
            return feature_mask + (active_mask & self.pseudo_element_mask) & self.final_mask, 0
        carries = feature_mask + (active_mask | self.first_mask)
        child_mask = (active_mask & self.descendant_mask) | (carries & self.nonfinal_mask) << 1
        return carries & self.final_mask, child_mask

    def _compute_feature_mask(self, prefix: str, value: str) -> int:
        feature_mask = 0
        for name in escape_identifier(
            decode_references(value.lower() if self.is_quirks_mode else value)
        ).split():
            feature_mask |= self.masks_by_feature.get(prefix + name, 0)
        return feature_mask

    def get_rules(self, rule_mask: int, budget: WorkBudget) -> MatchedRules:
        budget.spend(2 * rule_mask.bit_count())
        rules = []
        while rule_mask:
            bit_index = rule_mask.bit_length() - 1
            rules.append(self.rules[bit_index])
            rule_mask ^= 1 << bit_index
        budget.spend(sum([len(rule.css) for rule in rules]) // 8)
        return tuple([(css, is_certain) for _, css, is_certain in sorted(rules)])


def load_stylesheet(style_tags: list[Tag], is_quirks_mode: bool, budget: WorkBudget) -> Stylesheet:
    """Compile `style_tags`. If they exceed `budget`, only inline styles apply."""
    try:
        sources = []
        for tag in style_tags:
            media = tag.attributes.get("media", "")
            budget.spend(10 + len(media))
            applies = evaluate_media_queries(media) if media else True
            if applies is not False and tag.attributes.get("type", "").lower() in ("", "text/css"):
                sources.append((tag.raw_text or "", bool(applies)))
        budget.spend(sum(estimate_lexing_steps(css) for css, _ in sources))
        return STYLESHEET_CACHE[tuple(sources), is_quirks_mode]
    except BudgetExceededError:
        budget.is_exceeded = True
        return STYLESHEET_CACHE[(), is_quirks_mode]


def _iter_rules(css: str, is_certain: bool) -> Iterator[tuple[str, str, bool]]:
    """Yield the selectors, declarations and certainty of each rule in `css` that may apply on a screen."""
    blocks: list[Block] = [("", is_certain or None)]
    for text, brace in TEXT_AND_BRACE.findall(simplify_css(css, is_stylesheet=True)):
        selectors, applies = blocks[-1]
        declarations = text if brace != "{" else text.rpartition(";")[0]
        if selectors and applies is not False and RELEVANT_DECLARATION.search(f";{declarations.lower()}"):
            yield selectors, declarations, bool(applies)
        if brace == "{":
            prelude = text.rpartition(";")[2] if selectors else STATEMENTS.sub("", text, 1)
            blocks.append(_open_block(prelude.strip(), selectors, applies))
        elif len(blocks) > 1:
            blocks.pop()
        else:  # an unmatched brace invalidates the next rule
            blocks[0] = ("", applies and None)


def _open_block(prelude: str, parent_selectors: str, parent_applies: bool | None) -> Block:
    if not prelude.startswith("@"):  # a nested rule is matched without its parent, so it is uncertain
        return prelude, parent_applies and None if parent_selectors else parent_applies
    if prelude[:6].lower() == "@media":
        applies = evaluate_media_queries(prelude[6:])
    else:
        applies = None if GROUPING_AT_RULE.match(prelude) else False
    return parent_selectors, False if False in (applies, parent_applies) else applies and parent_applies


SELECTOR_CACHE: SizeBoundedCache[tuple[str, bool], list[Selector]]
SELECTOR_CACHE = SizeBoundedCache(lambda key: parse_selectors(*key), lambda key: 10 * len(key[0]))
STYLESHEET_CACHE: SizeBoundedCache[tuple[StyleSources, bool], Stylesheet]
STYLESHEET_CACHE = SizeBoundedCache(
    lambda key: Stylesheet(*key), lambda key: sum(len(css) for css, _ in key[0])
)
