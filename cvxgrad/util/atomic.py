"""Writing a file so that a failure or an interruption leaves the old one whole."""

import os
import shutil
import tempfile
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
        with tempfile.TemporaryDirectory(prefix=".cvxgrad-", dir=target.parent) as folder:
            draft = Path(folder, Path(path).name)
            yield draft
            with draft.open("rb+") as file:
                os.fsync(file.fileno())
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
    except OSError as error:
        raise InputError(f"Cannot write {os.fspath(path)!r}: {error.strerror or error}.") from error
