"""Write a table as CSV in which users' text stays text."""

import csv
import io
import re
from collections.abc import Iterable, Sequence


def encode_csv(table: Iterable[Sequence[str]]) -> bytes:
    """Return `table` as UTF-8 CSV in which no value is a spreadsheet formula."""
    buffer = io.StringIO()
    csv.writer(buffer).writerows(map(_escape_formula, row) for row in table)
    return buffer.getvalue().encode(errors="replace")


def _escape_formula(value: str) -> str:
    """Prefix an apostrophe to a `value` that a spreadsheet would evaluate as a formula."""
    is_formula = value.startswith(tuple("=+-@\t\r")) and not re.fullmatch(r"-[\d.]+", value)
    return "'" * is_formula + value
