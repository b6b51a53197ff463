"""Write an HDF5 file so that a full disk is an ordinary error."""

import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py


class _ErrorDeferringFile(io.FileIO):
    """A file that buffers writes in memory after the first `OSError`, since a failed write crashes the HDF5 library."""

    def __init__(self, path: Path) -> None:
        super().__init__(path, "w+")
        self._error: OSError | None = None
        self._buffered_writes: list[tuple[int, bytes]] = []

    def write(self, data: Any) -> int:
        """Write `data`, or buffer it after an error. Always report success."""
        start, content = self.tell(), memoryview(data).cast("B")
        written_count = 0
        while written_count < len(content) and not self._error:
            try:
                written_count += super().write(content[written_count:])
            except OSError as error:
                self._error = error
        if self._error:
            self._buffered_writes.append((start, bytes(content)))
            self.seek(start + len(content))
        return len(content)

    def readinto(self, buffer: Any) -> int:
        """Fill `buffer` from the file, overlaid with the buffered writes."""
        start, content = self.tell(), memoryview(buffer).cast("B")
        read_count = super().readinto(content) or 0
        for offset, data in self._buffered_writes:
            overlap_start, overlap_end = max(start, offset), min(start + len(content), offset + len(data))
            if overlap_start < overlap_end:
                content[overlap_start - start : overlap_end - start] = data[
                    overlap_start - offset : overlap_end - offset
                ]
                read_count = max(read_count, overlap_end - start)
        return read_count

    def truncate(self, size: int | None = None) -> int:
        """Resize the file to `size` bytes, and defer any error."""
        try:
            return super().truncate(size)
        except OSError as error:
            self._error = self._error or error
            return size or 0

    def raise_deferred_error(self) -> None:
        """Raise the first `OSError`, if one occurred."""
        if self._error:
            raise self._error


@contextmanager
def create_hdf5_file(path: Path) -> Iterator[tuple[h5py.File, Callable[[], None]]]:
    """Yield a new HDF5 file at `path`, and a function that raises if a write has failed.

    Call that function often, because writes after a failure accumulate in memory.
    """
    with _ErrorDeferringFile(path) as raw_file:
        with h5py.File(raw_file, "w") as file:
            yield file, raw_file.raise_deferred_error
        raw_file.raise_deferred_error()
