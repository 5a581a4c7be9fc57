"""The names of columns: checking them, finding them, and quoting them in messages."""

import difflib
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from cvxgrad.aliases import Name
from cvxgrad.errors import InputError

MOST_QUOTED = 12  # A longer list hides the rest of a message.


def as_names(names: Iterable[Any] | None, p: int) -> tuple[Name, ...]:
    """`p` distinct names as plain strings and integers; 0, 1, 2, ... if there are none."""
    if names is None:
        return tuple(range(p))
    plain = tuple(int(name) if isinstance(name, int | np.integer) else str(name) for name in names)
    if len(plain) != p:
        raise InputError(f"There are {len(plain)} names for {p} columns.")
    if len(set(plain)) < p:
        repeated = [name for name, times in Counter(plain).items() if times > 1]
        raise InputError(f"The column name {quoted(repeated)} is repeated. Give each its own name.")
    return plain


def is_unnamed(names: Sequence[Name]) -> bool:
    """Whether these are the names that columns get by default."""
    return tuple(names) == tuple(range(len(names)))


def positions(names: Sequence[Name], wanted: Iterable[Name] | Name) -> list[int]:
    """Where each wanted column is. If all names are text, an integer is taken as a position."""
    index: dict[Name, int] = {name: j for j, name in enumerate(names)}
    if all(isinstance(name, str) for name in names):
        index.update({j: j for j in range(len(names))})
    wanted = (
        list(wanted) if isinstance(wanted, Iterable) and not isinstance(wanted, str) else [wanted]
    )
    for name in wanted:
        if name not in index:
            close = difflib.get_close_matches(str(name), [str(other) for other in names], n=1)
            hint = f" Did you mean {close[0]!r}?" if close and close[0] != str(name) else ""
            raise InputError(f"There is no column {name!r}.{hint} The columns are {quoted(names)}.")
    return [index[name] for name in wanted]


def quoted(names: Iterable[Any]) -> str:
    """`'a', 'b' and 'c'`, shortened if long. Control characters come out escaped."""
    words = [repr(name) for name in names]
    if len(words) > MOST_QUOTED:
        words[MOST_QUOTED - 1 :] = [f"{len(words) - MOST_QUOTED + 1} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))
