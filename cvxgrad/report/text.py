"""Users' names in sentences, kept as text."""

from collections.abc import Iterable, Sequence


def printable(text: object) -> str:
    """`text` with control characters spelled out, so that it cannot steer a terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(text))


def listing(names: Iterable[object], most: int = 6) -> str:
    """Names for a message: "'a', 'b' and 'c'", shortened beyond `most` of them."""
    words = [repr(str(name)) if isinstance(name, str) else str(name) for name in names]
    if len(words) > most:
        words[most - 1 :] = [f"{len(words) - most + 1} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def opening(columns: Sequence[object]) -> str:
    """`listing`, to start a sentence: a bare number there would not read as a column."""
    noun = "Column " if len(columns) == 1 else "Columns "
    return noun * (not isinstance(columns[0], str)) + listing(columns)
