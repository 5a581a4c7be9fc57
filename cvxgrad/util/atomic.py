"""Writing a file so that a failure or an interruption leaves the old one whole."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from cvxgrad.errors import InputError


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a draft path with the same name, which replaces `path` if the block succeeds.

    Raises:
        InputError: if the file cannot be written.
    """
    try:
        if Path(path).exists() and not Path(path).is_file():  # A device or a pipe: nothing to keep.
            yield Path(path)
            return
        target = Path(path).resolve()
        with _scratch_folder(target.parent) as folder:
            draft = folder / Path(path).name
            if target.exists():  # It may be private, so its draft is too until it has its mode.
                draft.touch(0o600)
            yield draft
            with draft.open("rb+") as file:
                os.fsync(file.fileno())
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
    except OSError as error:
        raise InputError(f"Cannot write {os.fspath(path)!r}: {error.strerror or error}.") from error


@contextmanager
def _scratch_folder(parent: Path) -> Iterator[Path]:
    """A new folder with ordinary permissions, which is removed afterwards.

    On Windows, a file moved out of a `TemporaryDirectory` stays closed to all but its owner.
    """
    folder = parent / f".cvxgrad-{secrets.token_hex(8)}"
    folder.mkdir()
    try:
        yield folder
    finally:
        shutil.rmtree(folder)
