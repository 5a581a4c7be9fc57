"""Opening a file by its content: text, gzip, a workbook, Parquet, or SPSS, Stata or SAS."""

import gzip
import re
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import chardet

from cvxgrad.data.files.body import piece_of
from cvxgrad.data.files.header import find_header
from cvxgrad.data.files.records import Layout, Piece, Record, filled
from cvxgrad.data.files.text import text_pieces
from cvxgrad.errors import InputError
from cvxgrad.report.text import listing

SAMPLE_BYTES = 1 << 16
# Text that is mostly digits cannot tell one code page from another, so only the commonest is tried.
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
# How each format begins. A text may begin with PAR1 too, as the name of its first column.
SIGNATURES = {
    "parquet": rb"PAR1(\x15|[^\n\r]*\Z)",
    "workbook": rb"PK\x03\x04|\xd0\xcf\x11\xe0",
    "gzip": rb"\x1f\x8b",
    "sav": rb"\$FL[23]",
    "dta": rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01",
    "sas7bdat": rb"\x00{12}\xc2\xea\x81\x60",
    "xport": rb"HEADER RECORD\*{7}LIB",
}


def pieces(path: Path, layout: Layout, whole: bool, gaps: Mapping[Any, Any]) -> Iterator[Piece]:
    """The file's table, in one piece if it is wanted `whole`. `gaps` are its missing values."""
    try:
        with path.open("rb") as file:
            start = file.read(SAMPLE_BYTES)
        form = next((form for form, mark in SIGNATURES.items() if re.match(mark, start)), "text")
        if form in ("text", "gzip"):
            opener: Any = gzip.open if form == "gzip" else open
            with opener(path, "rb") as stream:
                found = chardet.detect(stream.read(SAMPLE_BYTES), include_encodings=ENCODINGS)
            encoding = layout.encoding or found["encoding"] or "utf-8"
            with opener(path, "rt", encoding=encoding, errors="replace") as text:
                yield from text_pieces(text, layout, whole)
        elif form == "workbook":
            yield _workbook(path, layout)
        elif form == "parquet":
            from cvxgrad.data.files.arrow import parquet_pieces

            yield from parquet_pieces(path, whole)
        else:
            from cvxgrad.data.files.labelled import labelled_piece

            yield labelled_piece(path, form, layout.encoding, gaps)
    except (OSError, EOFError, UnicodeError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"Cannot read {str(path)!r}: {reason}.") from error


def _workbook(path: Path, layout: Layout) -> Piece:
    import python_calamine as calamine

    try:
        with path.open("rb") as file:
            book = calamine.CalamineWorkbook.from_filelike(file)
        names, wanted = book.sheet_names, layout.sheet
        if wanted is None:
            shown = calamine.SheetVisibleEnum.Visible
            candidates = [each.name for each in book.sheets_metadata if each.visible == shown]
        elif wanted in names or wanted in range(len(names)):
            candidates = [names[wanted] if isinstance(wanted, int) else wanted]
        else:
            raise InputError(f"There is no sheet {wanted!r}. The sheets are {listing(names)}.")
        sheets = (book.get_sheet_by_name(name, load_merged_cells=False) for name in candidates)
        # A cover sheet is smaller than any table. Of equals, the first is taken.
        found = max(sheets, key=lambda each: min(each.height, 5) * min(each.width, 2), default=None)
    except calamine.CalamineError as error:
        raise InputError(f"Cannot read {str(path)!r} as a workbook: {error}.") from error
    if found is None or found.start is None:
        raise InputError("The file is empty: it has no rows.")
    rows: list[Any] = found.to_python(preserve_errors=True)
    records = [
        Record(line, [v.value if isinstance(v, calamine.CellError) else _text(v) for v in row])
        for line, row in enumerate(rows, found.start[0] + 1)
        if line > layout.skip
    ]
    header = find_header(filled(records), layout)
    piece = piece_of([record for record in records if record.line >= header.line], header, True)
    notice = f"Read the sheet {found.name!r}, of {listing(names)}."
    return piece._replace(notices=(notice,) * (wanted is None and len(names) > 1) + piece.notices)


def _text(value: Any) -> str:
    """A typed cell as text that reads back as the same value."""
    if not isinstance(value, float):
        return "" if value is None else str(value)
    text = repr(value).removesuffix(".0")
    return text + "0" if text[-4:-3] == "." and "e" not in text else text  # 1.234 is ambiguous.
