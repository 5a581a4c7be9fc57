"""The names of columns: checking them, and finding them."""

import difflib
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from cvxgrad.errors import InputError
from cvxgrad.report.text import listing
from cvxgrad.util.aliases import Name


def as_names(names: Iterable[Any] | None, p: int) -> tuple[Name, ...]:
    """`p` distinct names as plain strings and integers; 0, 1, 2, ... if there are none."""
    if names is None:
        return tuple(range(p))
    plain = tuple(int(name) if isinstance(name, int | np.integer) else str(name) for name in names)
    if len(plain) != p:
        raise InputError(f"There are {len(plain)} names for {p} columns.")
    if len(set(plain)) < p:
        repeated = [name for name, times in Counter(plain).items() if times > 1]
        raise InputError(
            f"The column name {listing(repeated)} is repeated. Give each its own name."
        )
    return plain


def is_unnamed(names: Sequence[Name]) -> bool:
    """Whether these are the names that columns get by default."""
    return tuple(names) == tuple(range(len(names)))


def matches_by_name(own: Sequence[Name] | None, names: Sequence[Name]) -> bool:
    """Whether columns called `own` meet a model's by name, as they do if both sides have names."""
    if own is None or is_unnamed(names):
        return own is not None and set(own) == set(names)
    return not is_unnamed(own) or set(names) <= set(own)


def require_width(p: int, names: Sequence[Name]) -> None:
    """Raise InputError unless new rows have as many columns as a model with these `names`."""
    if p != len(names):
        raise InputError(
            f"The rows have {p} columns, but the model has {len(names)}: {listing(names)}."
        )


def positions(names: Sequence[Name], wanted: Iterable[Name] | Name) -> list[int]:
    """Where each wanted column is. If all names are text, an integer is taken as a position."""
    index: dict[Name, int] = {name: j for j, name in enumerate(names)}
    if all(isinstance(name, str) for name in names):
        index.update({j: j for j in range(len(names))})
    wanted = _listed(wanted)
    for name in wanted:
        if name not in index:
            close = difflib.get_close_matches(str(name), [str(other) for other in names], n=1)
            hint = f" Did you mean {close[0]!r}?" if close and close[0] != str(name) else ""
            raise InputError(
                f"There is no column {name!r}.{hint} The columns are {listing(names, 12)}."
            )
    return [index[name] for name in wanted]


def _listed(names: Any) -> list[Name]:
    return list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]


def position(name: Name, names: Sequence[Name]) -> int:
    """The index of the column `name`. Raises `InputError` if there is none."""
    return positions(names, [name])[0]


def loose_key(name: Name) -> str:
    """A name without its letter case, spaces and punctuation."""
    return "".join(filter(str.isalnum, str(name).casefold())) or str(name).strip()


def loose_positions(names: Sequence[Name], wanted: Iterable[Name] | Name) -> list[int]:
    """`positions`, but a name that is not there may differ by `loose_key` from just one that is."""
    similar: dict[str, list[Name]] = {}
    for name in names:
        similar.setdefault(loose_key(name), []).append(name)
    found = []
    for name in _listed(wanted):
        matches = similar.get(loose_key(name), [])
        if matches.count(name) > 1:
            as_names(matches, len(matches))
        found.append(matches[0] if len(matches) == 1 else name)
    return positions(names, found)
