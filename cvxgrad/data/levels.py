"""The ordered levels of items: which label is low and which is high."""

import re
from collections.abc import Iterable, Sequence
from typing import TypeAlias

import numpy as np

from cvxgrad.errors import InputError
from cvxgrad.report.text import listing
from cvxgrad.util.aliases import Array, Name

Label: TypeAlias = str | bool | int | float
Levels: TypeAlias = tuple[Label, ...]

# Each scale runs from low to high. A slash separates spellings of one level.
SCALES = [
    [level.split("/") for level in scale.split(" < ")]
    for scale in (
        "no/n/false/f < yes/y/true/t",
        "nein/non/nee/nej/não/nao/no < ja/oui/sí/si/sì/sim",
        "falsch/faux/falso/onwaar < wahr/vrai/verdadero/vero/verdadeiro/waar",
        "wrong/incorrect < right/correct",
        "fail/failed/failure < pass/passed/success",
        "absent < present",
        "off < on",
        "negative/neg/- < neutral < positive/pos/+",
        "none < very low < low/lo < medium/mid/med/middle/moderate < high/hi < very high",
        "none < mild < moderate < severe",
        "small < medium < large",
        "very poor < poor/bad < fair/average < good < very good < excellent",
        "never < rarely/seldom < sometimes/occasionally < often/frequently < usually < always",
        "strongly disagree < disagree < somewhat disagree/slightly disagree"
        " < neutral/neither agree nor disagree/undecided"
        " < somewhat agree/slightly agree < agree < strongly agree",
    )
]
RANKS = [{word: rank for rank, level in enumerate(scale) for word in level} for scale in SCALES]


def plain(label: Label) -> Label:
    """A label without its letter case and stray spaces."""
    return " ".join(label.casefold().split()) if isinstance(label, str) else label


def known_ranks(labels: Iterable[Label]) -> dict[str, int] | None:
    """The scale of words that holds all these labels, if there is one."""
    words = {plain(label) for label in labels}
    return next((ranks for ranks in RANKS if words <= ranks.keys()), None)


def natural_order(labels: Iterable[Label]) -> Levels | None:
    """One label for each level, from low to high; None if the labels do not imply an order.

    Numbers go by size and known words by their scale. Two other words, single letters, and
    labels that differ only in a number go alphabetically.
    """
    distinct = {plain(label): label for label in sorted(labels, key=str, reverse=True)}
    words = [word for word in distinct if isinstance(word, str)]
    if not words:
        return tuple(sorted(distinct.values()))
    if len(words) < len(distinct):
        return None
    if ranks := known_ranks(words):
        by_rank = {ranks[word]: distinct[word] for word in words}
        return tuple(by_rank[rank] for rank in sorted(by_rank))
    stems = {re.sub(r"\d+", "", word) for word in words}
    if len(words) > 2 and len(stems) > 1 and max(map(len, words)) > 1:
        return None
    words.sort(key=lambda word: re.sub(r"\d+", lambda digits: digits[0].zfill(20), word))
    return tuple(distinct[word] for word in words)


def require_order(labels: Sequence[Label], name: Name) -> Levels:
    """`natural_order`, or an InputError that says how to state the order."""
    levels = natural_order(labels)
    if levels is None:
        raise InputError(
            f"Column {name!r} holds the text {listing(labels)}, in no evident order. Leave it "
            f"out, code it as numbers, or give levels={{{name!r}: [lowest, ..., highest]}}."
        )
    return levels


def level_codes(labels: Sequence[Label], levels: Levels, name: Name) -> Array:
    """The position of each label among `levels`. Raises InputError for one that is not there."""
    index = {plain(level): code for code, level in enumerate(levels)}
    if ranks := known_ranks(levels):
        by_rank = {ranks[str(word)]: code for word, code in index.items()}
        index = {word: by_rank[rank] for word, rank in ranks.items() if rank in by_rank} | index
    index |= {level: code for code, level in enumerate(levels)}
    codes = [index.get(label, index.get(plain(label), -1)) for label in labels]
    if -1 in codes:
        raise InputError(
            f"Column {name!r} holds {labels[codes.index(-1)]!r}, "
            f"but its levels are {listing(levels)}."
        )
    return np.array(codes, dtype=np.intp)


def joint_order(a: Levels, b: Levels, name: Name) -> Levels:
    """The levels of one item in two parts of the data, keeping the order that each part has."""
    if a == b:
        return a
    natural = natural_order(a + b)
    for levels in (natural, *(part for part in (a, b) if set(a + b) <= set(part))):
        if levels and all((np.diff(level_codes(part, levels, name)) > 0).all() for part in (a, b)):
            return levels
    raise InputError(
        f"Column {name!r} has the levels {listing(a)} in one part and {listing(b)} in another. "
        f"Give their order as levels={{{name!r}: [lowest, ..., highest]}}."
    )


def decode(codes: Array, levels: Sequence[Levels]) -> Array:
    """The labels, (n, p), for codes (n, p). The dtype is object if numbers and text are mixed."""
    labels = [np.array(item) for item in levels]
    mixed = len({item.dtype.kind == "U" for item in labels}) > 1
    columns = [item.astype(object) if mixed else item for item in labels]
    return np.stack([item[codes[:, j]] for j, item in enumerate(columns)], axis=1)
