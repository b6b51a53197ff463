"""Fixed-size records in text or binary encoding, as in the bodies of PLY and PCD files."""

import io
import math
from collections.abc import Iterator
from itertools import accumulate, batched, islice
from typing import BinaryIO

import numpy as np

MAX_HEADER_LINE_BYTES = 4096
_MIN_PARALLEL_RECORD_COUNT = 300_000
"""Above this many text records, SciPy's parser saves more time than its import costs."""
_BLOCK_BYTES = 1 << 24
_MAX_LINES_PER_RECORD = 3


def read_records(file: BinaryIO, dtype: np.dtype, record_count: int, *, is_text: bool) -> np.ndarray:
    """Read the next `record_count` records of the structured `dtype` from `file`, as text lines or packed binary."""
    start = file.tell()
    remaining_bytes = file.seek(0, io.SEEK_END) - file.seek(start)
    if record_count * (len(dtype.names or ()) if is_text else dtype.itemsize) > remaining_bytes:
        raise ValueError(f"the file is truncated: {remaining_bytes:,} bytes cannot contain {record_count:,} points")
    if not is_text or not record_count:
        return np.fromfile(file, dtype, record_count)
    if (
        record_count > _MIN_PARALLEL_RECORD_COUNT
        and _count_lines_per_record(file, dtype) == 1
        and (records := _parse_records_in_parallel(file, dtype, record_count)) is not None
    ):
        return records
    file.seek(start)
    try:
        table = np.loadtxt(islice(_iterate_text_records(file, dtype), record_count), dtype, ndmin=1)
    except ValueError as error:
        # NumPy's advice after the semicolon concerns its own arguments.
        raise ValueError(f"the file is truncated or corrupt: {str(error).partition(';')[0]}") from None
    if len(table) < record_count:
        raise ValueError(f"the file is truncated: it contains {len(table):,} of {record_count:,} points")
    return table


def _count_record_values(dtype: np.dtype) -> int:
    return sum(math.prod(dtype[name].shape) for name in dtype.names or ())


def _count_lines_per_record(file: BinaryIO, dtype: np.dtype) -> int:
    """Return the line count of the next record. RealSense writes position, normal and colour on one line each."""
    start = file.tell()
    lines = islice(filter(bytes.strip, file), _MAX_LINES_PER_RECORD)
    cumulative_counts = list(accumulate(len(line.split()) for line in lines))
    file.seek(start)
    value_count = _count_record_values(dtype)
    return cumulative_counts.index(value_count) + 1 if value_count in cumulative_counts else 1


def _iterate_text_records(file: BinaryIO, dtype: np.dtype) -> Iterator[bytes]:
    lines_per_record = _count_lines_per_record(file, dtype)
    lines = filter(bytes.strip, file)
    if lines_per_record == 1:
        return lines
    return (b" ".join(map(bytes.strip, group)) for group in batched(lines, lines_per_record, strict=False))


def _parse_records_in_parallel(file: BinaryIO, dtype: np.dtype, record_count: int) -> np.ndarray | None:
    """Parse with SciPy's multithreaded Matrix Market reader. It is lenient, so return None unless values are plain."""
    from numpy.lib.recfunctions import unstructured_to_structured
    from scipy.io import mmread

    records, parsed_count, value_count = np.empty(record_count, dtype), 0, _count_record_values(dtype)
    while parsed_count < record_count:
        block = file.read(_BLOCK_BYTES) + file.readline()
        line_ends = np.flatnonzero(np.frombuffer(block, np.uint8) == ord("\n"))[: record_count - parsed_count]
        if not len(line_ends) or (rows := block[: line_ends[-1] + 1]).translate(None, b"0123456789.-ena \t\r\n"):
            return None
        file.seek(len(rows) - len(block), io.SEEK_CUR)
        header = b"%%%%MatrixMarket matrix array real general\n%d 1\n" % (len(line_ends) * value_count)
        try:
            values = mmread(io.BytesIO(header + rows.translate(bytes.maketrans(b" \t\r", b"\n\n\n"))))
        except ValueError:
            return None
        block_records = unstructured_to_structured(values.reshape(-1, value_count), dtype)
        records[parsed_count : parsed_count + len(line_ends)] = block_records
        parsed_count += len(line_ends)
    return records
