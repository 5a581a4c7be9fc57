"""Opening a file by its content: text, gzip, a workbook or Parquet."""

import gzip
import io
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np

from cvxgrad.data.files.batch import Batch, Record
from cvxgrad.data.files.cells import cell_text
from cvxgrad.data.files.text import text_batches
from cvxgrad.errors import InputError
from cvxgrad.report.text import listing

SAMPLE_BYTES = 1 << 16
# Text that is mostly digits cannot tell one legacy code page from another, so only the commonest is
# tried. In a wide encoding, each digit has a NUL byte.
NARROW_ENCODINGS = ["utf_8", "cp1252"]
WIDE_ENCODINGS = ["utf_16", "utf_16_le", "utf_16_be", "utf_32"]


def batches(
    path: Path, separator: str | None, encoding: str | None, sheet: str | int | None
) -> Iterator[Batch]:
    """The file's rows. The first batch is long enough to hold a title and a square matrix."""
    try:
        with path.open("rb") as file:
            magic = file.read(4)
        if magic == b"PAR1":
            from cvxgrad.data.files.arrow import parquet_batches

            yield from parquet_batches(path)
        elif magic in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
            yield _workbook(path, sheet)
        else:
            opener: Any = gzip.open if magic.startswith(b"\x1f\x8b") else open
            with opener(path, "rb") as stream, _decoded(stream, encoding) as text:
                yield from text_batches(text, separator)
    except (OSError, EOFError, UnicodeError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"Cannot read {str(path)!r}: {reason}.") from error


def _workbook(path: Path, sheet: str | int | None) -> Batch:
    import python_calamine as calamine

    try:
        with path.open("rb") as file:
            book = calamine.CalamineWorkbook.from_filelike(file)
        names = book.sheet_names
        if sheet is not None and sheet not in names and sheet not in range(len(names)):
            raise InputError(f"There is no sheet {sheet!r}. The sheets are {listing(names)}.")
        candidates = names if sheet is None else [names[sheet] if isinstance(sheet, int) else sheet]
        sheets = (book.get_sheet_by_name(name, load_merged_cells=False) for name in candidates)
        # A cover sheet is smaller than any table. Of equals, the first is taken.
        found = max(sheets, key=lambda each: min(each.height, 5) * min(each.width, 2), default=None)
    except calamine.CalamineError as error:
        raise InputError(f"Cannot read {str(path)!r} as a workbook: {error}.") from error
    if found is None or found.start is None:
        return Batch()
    rows: list[Any] = found.to_python(preserve_errors=True)
    records = [
        Record(line, [v.value if isinstance(v, calamine.CellError) else cell_text(v) for v in row])
        for line, row in enumerate(rows, found.start[0] + 1)
    ]
    notice = f"Read the sheet {found.name!r}, of {listing(names)}."
    return Batch(records=records, notices=(notice,) * (len(candidates) > 1))


def _decoded(stream: IO[bytes], encoding: str | None) -> IO[str]:
    from charset_normalizer import from_bytes

    if encoding is None:
        sample = stream.read(SAMPLE_BYTES)
        wide = sample.count(0) > len(sample) / 8
        sample += b"" if wide else stream.readline(SAMPLE_BYTES)
        candidates = WIDE_ENCODINGS if wide else NARROW_ENCODINGS
        match = from_bytes(sample, threshold=np.inf, cp_isolation=candidates).best()
        if match is None:
            raise InputError(
                "The file is not a workbook, Parquet, or text in a usual encoding. "
                "If it is text, name its encoding with encoding=."
            )
        encoding = "utf_8_sig" if match.encoding == "utf_8" else match.encoding
        stream.seek(0)
    try:
        return io.TextIOWrapper(stream, encoding, errors="replace")
    except LookupError:
        raise InputError(f"There is no encoding {encoding!r}.") from None
