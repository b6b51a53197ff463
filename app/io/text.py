"""Parse numeric tables with any common separator, decimal commas, and title, comment and blank rows."""

import csv
import io
import re
from collections.abc import Collection, Iterable
from itertools import islice
from pathlib import Path

import numpy as np

_NUMBER_PATTERN = re.compile(r"[-+]?(?:\d+[.,]?\d*|[.,]\d+)(?:e[-+]?\d+)?|[-+]?nan|[-+]?inf(?:inity)?", re.I | re.A)
_DECORATION = str.maketrans({"[": "", "]": "", "\xa0": " ", "\u202f": " ", "\N{MINUS SIGN}": "-"})
_QUOTED_DECIMAL_COMMA = re.compile(r'"([-+]?\d+),(\d+)"')
_SPACED_THOUSANDS = re.compile(r"(?<![^;\t\n])( *[-+]?\d{1,3}) (\d{3})(?=[.,;\t\n]|\Z)")
"""A cell such as `1 000,5`, between semicolons or tabs. A colour such as `255 128 200` is three numbers."""
_SPACED_MILLIONS = re.compile(r"(?<![^;\t\n])( *[-+]?\d{1,3}) (\d{3}) (\d{3})(?=[.,;\t\n]|\Z)")
_MAX_POINT_COLUMNS = 16
"""A table with more columns is a depth matrix, whose cells cannot be colours."""
_AMBIGUOUS_SEPARATORS_MESSAGE = "the numbers contain both commas and points; save the file without thousands separators"
_MAX_HEADER_LINES = 200
_SAMPLE_LENGTH = 4000
"""The number of leading characters from which separators and the decimal mark are inferred."""
_MIN_NUMERIC_FRACTION = 0.6
_NO_ROWS_MESSAGE = "the file contains no rows of numbers"

MAX_SIDECAR_MEGABYTES = 32
"""The size limit for calibrations, poses and settings. The poses of 100,000 frames take about half of it."""
_MAX_ANNOTATION_MEGABYTES = 1000
"""The size limit for other text, such as the annotations of a whole dataset."""


def read_text(path: Path, max_megabytes: float = _MAX_ANNOTATION_MEGABYTES) -> str:
    """Read `path` as UTF-8. Raise `ValueError`, without reading, if it is larger than `max_megabytes`."""
    if path.stat().st_size > max_megabytes * 1e6:
        raise ValueError(f"the file is larger than {max_megabytes:,} MB, the limit for its type")
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    if "\0" in text[:200]:
        raise ValueError("the file contains NUL bytes, so it is not UTF-8 text")
    # A spreadsheet's error cell must not be parsed as a comment.
    return re.sub(r"#(DIV/0!|N/A\b|NAME\?|NUM!|REF!|VALUE!)", r"\1", text)


def is_utf8(name: str) -> bool:
    """Return whether the file `name` is free of the lone surrogates that Qt and some libraries cannot encode."""
    return not re.search(r"[\ud800-\udfff]", name)


def normalise_numbers(text: str) -> str:
    """Return `text` with spaces as separators and points as decimal marks."""
    text = text.translate(_DECORATION)
    if re.search(r'"[-+]?\d+,\d+\.\d+"', text[:_SAMPLE_LENGTH]):
        raise ValueError(_AMBIGUOUS_SEPARATORS_MESSAGE)
    separator_count = len(re.findall(r"[;\t]", text[:_SAMPLE_LENGTH].partition("\n")[0]))
    if " " in text and separator_count > 3:
        text = _SPACED_THOUSANDS.sub(r"\1\2", text)
        if separator_count > _MAX_POINT_COLUMNS:
            text = _SPACED_MILLIONS.sub(r"\1\2\3", text)
    text = _QUOTED_DECIMAL_COMMA.sub(r"\1.\2", text).replace('"', "")
    sample = text[:_SAMPLE_LENGTH]
    if re.search(r"\d[ \t;|]+[-+]?\d", sample) and re.search(r"\d,\d", sample):
        if re.search(r"\d\.\d+,\d|\d,\d+\.\d", sample):
            raise ValueError(_AMBIGUOUS_SEPARATORS_MESSAGE)
        text = text.replace(",", ".")
    return text.replace(",", " ").replace(";", " ").replace("|", " ")


def parse_table(text: str) -> np.ndarray:
    """Parse `text` into a 2D float array, starting at the first line whose cells are mostly numbers."""
    lines, header_lines = io.StringIO(text), list[str]()
    for line in islice(lines, _MAX_HEADER_LINES):
        cells = re.findall(r'[^\s,;|"\[\]]+', line.translate(_DECORATION).partition("#")[0])
        if len(cells) > 1 and sum(
            bool(_NUMBER_PATTERN.fullmatch(cell)) for cell in cells
        ) > _MIN_NUMERIC_FRACTION * len(cells):
            body = normalise_numbers(text[len("".join(header_lines)) :])
            try:
                return np.loadtxt(io.StringIO(body), ndmin=2)
            except ValueError as error:
                rows = (line.partition("#")[0].split() for line in io.StringIO(body))
                raise ValueError(_describe_first_invalid_row(rows, len(header_lines), None) or str(error)) from None
        header_lines.append(line)
    raise ValueError(_NO_ROWS_MESSAGE)


def parse_columns(text: str, required_names: Collection[str]) -> dict[str, np.ndarray] | None:
    """Return the numeric columns of `text` by lower-case name, or None if no header has all `required_names`."""
    lines = io.StringIO(text)
    for header_line_count, line in enumerate(islice(lines, _MAX_HEADER_LINES), 1):  # noqa: B007
        header = re.sub(r"\(.*?\)|\[.*?\]", "", line.lower()).lstrip("#/ ")
        separator = next((character for character in ";\t,|" if character in header), None)
        names = [re.sub(r"\W+", " ", name).strip().replace(" ", "_") for name in header.split(separator)]
        if set(required_names) <= set(names):
            break
    else:
        return None
    # Drop rows that contain only separators, and a row of units below the header.
    body = re.sub(r"^[ \t,;|]+$", "", re.sub(r"\A[^\d\n]*$", "", lines.read(), flags=re.M), flags=re.M)
    body = body.translate(_DECORATION)
    if separator == "," and _QUOTED_DECIMAL_COMMA.search(body[:_SAMPLE_LENGTH]):
        body = _QUOTED_DECIMAL_COMMA.sub(r"\1.\2", body)
    elif separator != ",":
        body = body.replace(",", ".")

    def iterate_rows() -> Iterable[list[str]]:
        uncommented_lines = (line.partition("#")[0] for line in io.StringIO(body))
        return (
            csv.reader(uncommented_lines, delimiter=separator)
            if separator
            else (line.replace('"', "").split() for line in uncommented_lines)
        )

    first_row = next(filter(None, iterate_rows()), None)
    if first_row is None:
        raise ValueError(_NO_ROWS_MESSAGE)
    if any(map(str.strip, first_row[len(names) :])):
        raise ValueError(f"the header names {len(names)} columns, but the rows have {len(first_row)}")
    numeric_indices = {index for index, cell in enumerate(first_row) if _NUMBER_PATTERN.fullmatch(cell.strip())}
    column_indices = [
        index for index, name in enumerate(names) if name in required_names or (name and index in numeric_indices)
    ]
    try:
        table = np.loadtxt(io.StringIO(body), delimiter=separator, usecols=column_indices, quotechar='"', ndmin=2)
    except ValueError as error:
        raise ValueError(
            _describe_first_invalid_row(iterate_rows(), header_line_count, column_indices) or str(error)
        ) from None
    return dict(zip((names[index] for index in column_indices), table.T, strict=True))


def _describe_first_invalid_row(
    rows: Iterable[list[str]], header_line_count: int, column_indices: list[int] | None
) -> str | None:
    """Describe the first of `rows` with a non-numeric cell or a different length. Return None if all are valid."""
    column_count = None
    for line_number, cells in enumerate(rows, header_line_count + 1):
        if not cells:
            continue
        column_count = column_count or len(cells)
        for cell in (
            cells if column_indices is None else (cells[index] for index in column_indices if index < len(cells))
        ):
            if not _NUMBER_PATTERN.fullmatch(cell.strip()):
                return f"line {line_number} contains {cell.strip()[:30]!r}, which is not a number"
        if len(cells) != column_count:
            return f"line {line_number} has {len(cells)} cells, but the previous lines have {column_count}"
    return None
