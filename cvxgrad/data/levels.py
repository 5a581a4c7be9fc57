"""The ordered levels of items: which label is low and which is high."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np

from cvxgrad.errors import InputError
from cvxgrad.report.text import listing
from cvxgrad.util.aliases import Array, Name

Label: TypeAlias = str | bool | int | float
Levels: TypeAlias = tuple[Label, ...]

# Each scale runs from low to high. A slash separates spellings of one level.
SCALES = (
    "no/n/false/f < yes/y/true/t",
    "nein/non/nee/nej/não/nao/no < ja/oui/sí/si/sì/sim",
    "falsch/faux/falso/onwaar < wahr/vrai/verdadero/vero/verdadeiro/waar",
    "wrong/incorrect < right/correct",
    "fail/failed/failure < pass/passed/success",
    "absent < present",
    "off < on",
    "negative/neg/- < neutral < positive/pos/+",
    "none < very low < low/lo < medium/mid/med/middle/moderate < high/hi < very high",
    "none < mild < moderate < severe < very severe/extreme",
    "small < medium < large",
    "very poor/very bad < poor/bad < fair/average < good < very good < excellent",
    "never < almost never < rarely/seldom < sometimes/occasionally < fairly often"
    " < often/frequently < very often < usually < almost always < always",
    "not at all < several days < more than half the days < nearly every day",
    "none of the time < a little of the time < some of the time < most of the time"
    " < all of the time",
    "strongly disagree < disagree < somewhat disagree/slightly disagree"
    " < neutral/neither agree nor disagree/undecided"
    " < somewhat agree/slightly agree < agree < strongly agree",
)
RANKS = [
    {word: rank for rank, level in enumerate(scale.split(" < ")) for word in level.split("/")}
    for scale in SCALES
]
# How a word in front grades any other, as in "very likely". The word alone has the grade 4.
GRADES = {
    "not at all": -7,
    "not very": -2,
    "not too": -2,
    "not": -4,
    "no": -4,
    "non": -4,
    "slightly": 1,
    "a little": 1,
    "somewhat": 2,
    "moderately": 3,
    "fairly": 3,
    "": 4,
    "quite a bit": 5,
    "quite": 5,
    "very": 6,
    "strongly": 7,
    "extremely": 7,
    "completely": 7,
}
GRADED = re.compile(rf"(?:({'|'.join(filter(None, GRADES))})(?:[ _-]|$))?(.*)", re.DOTALL)
OPPOSITES = ("un", "dis", "in", "im", "non")
MIDDLE = re.compile(r"neutral|undecided|neither\b.*")
NUMBER_FIRST = re.compile(r"[(\[]?([<>≤≥]?)=? ?\$?(-?\d+(?:\.\d+)?)(?:[)\].:=\s,+–-]+(.*)|$)")


def plain(label: Label) -> Label:
    """A label without its letter case, stray spaces and full stop."""
    if not isinstance(label, str):
        return label
    return " ".join(unicodedata.normalize("NFKC", label).casefold().split()).rstrip(".") or label


def known_ranks(labels: Iterable[Label]) -> dict[str, int] | None:
    """The ranks of these words, if they are on a known scale or are grades of one word."""
    words = {str(plain(label)) for label in labels}
    return next((ranks for ranks in RANKS if words <= ranks.keys()), None) or _graded(words)


def _graded(words: set[str]) -> dict[str, int] | None:
    """Ranks such as unchecked < checked, or very unlikely < neutral < somewhat likely."""
    ranks = {word: 0 for word in words if MIDDLE.fullmatch(word)}
    parts = {word: GRADED.findall(word)[0] for word in words - set(ranks)}
    root = min((stem for _, stem in parts.values()), key=len, default="")
    opposites = [prefix + root for prefix in OPPOSITES]
    for word, (grade, stem) in parts.items():
        if stem != root and stem not in opposites:
            return None
        ranks[word] = GRADES[grade] if stem == root else -GRADES[grade]
    return ranks if 1 < len(set(ranks.values())) == len(words) else None


def _ranks_by_number(words: Sequence[str]) -> dict[str, Any] | None:
    """Ranks such as "1 = poor" or "18-24". Known words overrule numbers: "(1) Yes" is high."""
    matches = {word: match for word in words if (match := NUMBER_FIRST.fullmatch(word))}
    if len(matches) < len(words):
        return None
    texts = {word: match[3] or "" for word, match in matches.items()}
    if meaning := known_ranks(texts.values()):
        return {word: meaning[text] for word, text in texts.items()}
    if len(words) == 2 and all(text[:1].isalpha() for text in texts.values()):
        return None  # "1 Case" and "2 Control" are numbered, not ordered.
    sides = {"<": -1, "≤": -1, ">": 1}
    ranks = {word: (float(match[2]), sides.get(match[1], 0)) for word, match in matches.items()}
    return ranks if len(set(ranks.values())) == len(words) else None


def plain_order(labels: Iterable[Label]) -> Levels | None:
    """One label for each level, from low to high; None unless their meaning gives the order."""
    distinct = {plain(label): label for label in sorted(labels, key=str, reverse=True)}
    words = [word for word in distinct if isinstance(word, str)]
    if not words:
        return tuple(sorted(distinct.values()))
    ranks = len(words) == len(distinct) and (known_ranks(words) or _ranks_by_number(words))
    if not ranks:
        return None
    by_rank = {ranks[word]: distinct[word] for word in words}
    return tuple(by_rank[rank] for rank in sorted(by_rank))


def sorted_levels(labels: Iterable[Label]) -> Levels:
    """`plain_order`, or else alphabetical order, in which "item2" comes before "item10"."""
    labels = sorted(labels, key=str, reverse=True)
    distinct = {str(plain(label)): label for label in labels}
    padded = {re.sub(r"\d+", lambda d: d[0].zfill(20), word) + word: word for word in distinct}
    return plain_order(labels) or tuple(distinct[padded[key]] for key in sorted(padded))


def has_order(levels: Levels) -> bool:
    """Whether an item needs no `levels=`: its order is plain, or its labels are a numbered list."""
    words = [str(plain(level)) for level in levels]
    stems = {re.sub(r"\d+", "", word) for word in words}
    letters = len(words) > 2 and max(map(len, words)) == 1
    return len(stems) == 1 or letters or plain_order(levels) is not None


def no_order(name: Name, levels: Levels) -> InputError:
    """The error for an item whose order is not known."""
    for odd in levels if 3 < len(levels) < 12 else ():
        if plain_order(level for level in levels if level != odd):
            return InputError(
                f"Column {name!r} holds {odd!r} among ordered answers. If that is no answer, use "
                f"cg.Table(data, missing_values=[{odd!r}]); or give the order with "
                f"cg.Table(data, levels={{{name!r}: [lowest, ..., highest]}})."
            )
    return InputError(
        f"Column {name!r} holds the text {listing(levels)}, in no evident order. Leave it out, or "
        f"give the order with cg.Table(data, levels={{{name!r}: [lowest, ..., highest]}})."
    )


def level_codes(labels: Sequence[Label], levels: Levels, name: Name, unknown: Any = None) -> Array:
    """The position of each label among `levels`, however it is spelled.

    A label that is not there gets the code `unknown`, or if that is None, raises InputError.
    """
    index = {_key(level): code for code, level in enumerate(levels)}
    if ranks := known_ranks(levels):
        by_rank = {ranks[str(plain(level))]: code for code, level in enumerate(levels)}
        index = {word: by_rank[rank] for word, rank in ranks.items() if rank in by_rank} | index
    index |= {level: code for code, level in enumerate(levels)}
    codes = [index.get(label, index.get(_key(label), unknown)) for label in labels]
    if None in codes:
        raise InputError(
            f"Column {name!r} holds {labels[codes.index(None)]!r}, "
            f"but its levels are {listing(levels)}."
        )
    return np.array(codes, dtype=np.intp)


def _key(label: Label) -> Label:
    """A file writes the level 1 as "1", and guards "+1" from a spreadsheet with an apostrophe."""
    label = str(label).removeprefix("'") if isinstance(label, str | bool) else label
    try:
        return float(label)
    except (ValueError, OverflowError):
        return plain(label)


def joint_order(a: Levels, b: Levels, name: Name) -> Levels:
    """The levels of one item in two parts of the data, keeping the order that each part has."""
    if a == b:
        return a
    for levels in (sorted_levels(a + b), *(part for part in (a, b) if set(a + b) <= set(part))):
        if all((np.diff(level_codes(part, levels, name)) > 0).all() for part in (a, b)):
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
