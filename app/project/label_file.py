"""The HDF5 file of one layer, or in formats 1 to 3 of all layers of an item. docs/formats.md gives the layout.

From format 4, the header is in the HDF5 user block, where reading it is ten times faster than opening the file.
"""

import hashlib
import io
import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from scanmend.app.core.errors import ScanmendError, wrap_read_errors
from scanmend.app.core.format_version import check_version
from scanmend.app.project.file_cache import FileCache
from scanmend.app.project.label_header import Header, decode_header, encode_header
from scanmend.app.project.migrations import migrate_header

if TYPE_CHECKING:
    import h5py

VERSION = 4
DATASET_OPTIONS = {"compression": "gzip", "compression_opts": 1, "shuffle": True, "fletcher32": True}
_SIGNATURE = b"\0scanmend "
"""The null byte makes version control treat the file as binary."""
_MIN_USER_BLOCK_SIZE = 512
_HEADER_READ_SIZE = 4096
_REVISION_ID = re.compile(r"[0-9a-f]+")
_LAYER_NAME = re.compile(r"\w+")


class FileReplacedError(ScanmendError):
    """Another process replaced or deleted a label file after its header was read. Reading it again succeeds."""


@dataclass(frozen=True, eq=False)
class LabelFile:
    """The location and header of a label file."""

    location: str
    """The path as a string. Creating a `Path` for each file would double the time to list a project."""
    header: Header
    stored_checksum: str = ""
    """The checksum in the user block. Formats 1 to 3 have none."""
    span: tuple[int, int] | None = None
    """The offset and size in bytes, if `path` is a pack of several files."""

    @classmethod
    def from_path(cls, path: str | Path, span: tuple[int, int] | None = None, cache: FileCache | None = None) -> Self:
        """Read the header of the file at `path`. `cache` stores the headers of formats 1 to 3."""
        try:
            return cls._read_header(os.fspath(path), span, cache)
        except Exception:
            with wrap_read_errors(Path(path)), _detect_deletion(Path(path)):
                raise

    @classmethod
    def _read_header(cls, location: str, span: tuple[int, int] | None, cache: FileCache | None) -> Self:
        with io.FileIO(location) as file:
            offset, size = span or (0, os.fstat(file.fileno()).st_size)
            if offset:
                file.seek(offset)
            content = file.read(_HEADER_READ_SIZE)
            while content.startswith(_SIGNATURE) and content.count(b"\n") < 2 and (chunk := file.read(len(content))):
                content += chunk
        if not content.startswith(_SIGNATURE):
            path = Path(location)

            def read_header() -> dict[str, Any]:
                return _read_legacy_header(path, _read_span(location, span))

            stored = cache.get_value([path], read_header, "header") if cache else read_header()
            return cls(location, _decode_header(stored), span=span)
        first_line, _, remainder = content.partition(b"\n")
        header_line = remainder.partition(b"\n")[0]
        version, *fields = first_line.split()[1:]
        if int(version) > VERSION:
            check_version(Path(location), int(version), VERSION)
        checksum, expected_size = fields
        if size != int(expected_size):
            _check_stored_version(Path(location), _read_span(location, span))
            raise ValueError(f"the file has {size} bytes instead of {int(expected_size)}")
        return cls(location, _decode_header(json.loads(header_line.decode())), checksum.decode(), span)

    @property
    def path(self) -> Path:
        """The file, or the pack that contains it."""
        return Path(self.location)

    @property
    def is_legacy(self) -> bool:
        """Whether the file has one of the formats 1 to 3."""
        return not self.stored_checksum

    @cached_property
    def checksum(self) -> str:
        """A hash that identifies the file's content."""
        return self.stored_checksum or _compute_checksum(self.read_bytes())

    def read_bytes(self) -> bytes:
        """Return the whole file, after verifying that it is intact and still has this header."""
        try:
            content = _read_span(self.location, self.span)
            if not self.is_legacy:
                first_line, _, remainder = content.partition(b"\n")
                if self.stored_checksum.encode() not in first_line.split():
                    raise _create_replaced_error(self.path)
                if _compute_checksum(remainder) != self.stored_checksum:
                    _check_stored_version(self.path, content)
                    raise ValueError("the content does not match its checksum")
        except Exception:
            with wrap_read_errors(self.path), _detect_deletion(self.path):
                raise
        return content

    @contextmanager
    def open_datasets(self) -> Iterator[h5py.File]:
        """Open the file in memory. Errors within the block are reported as read errors of `path`."""
        with wrap_read_errors(self.path), open_hdf5_content(self.read_bytes()) as file:
            yield file


def encode_label_file(
    header: Header, values: np.ndarray | None, ancestor_ids: Sequence[str], orphaned_masks: Mapping[str, np.ndarray]
) -> bytes:
    """Return the file of the single layer in `header`. `values` is None if the layer is deleted."""
    [layer] = header.metadata
    buffer = io.BytesIO()
    with create_hdf5_file(buffer) as file:
        file.attrs["version"] = VERSION
        if values is not None:
            file.create_dataset(layer, data=values, chunks=values.shape, **DATASET_OPTIONS)
        for index, key in enumerate(header.orphaned_mask_keys):
            file.create_dataset(f"spare_masks/{index}", data=orphaned_masks[key], **DATASET_OPTIONS)
        write_json_dataset(file, "history/ancestors", list(ancestor_ids))
    header_line = json.dumps(encode_header(header)).encode() + b"\n"
    first_line_size = len(_format_first_line(_compute_checksum(b""), 0))
    # HDF5 requires the size of a user block to be a power of two.
    block_size = max(_MIN_USER_BLOCK_SIZE, 1 << (first_line_size + len(header_line) - 1).bit_length())
    remainder = header_line.ljust(block_size - first_line_size, b"\0") + buffer.getvalue()
    return _format_first_line(_compute_checksum(remainder), first_line_size + len(remainder)) + remainder


def read_content_id(location: str) -> bytes:
    """Return bytes that differ for different content: the checksum and size of a label file, or else the whole file."""
    with io.FileIO(location) as file:
        content = file.read(_MIN_USER_BLOCK_SIZE)
        if content.startswith(_SIGNATURE):
            return b"%s %d" % (content, os.fstat(file.fileno()).st_size)
        return content + file.readall() if len(content) == _MIN_USER_BLOCK_SIZE else content


def open_hdf5_content(content: bytes) -> h5py.File:
    """Open the HDF5 file whose bytes are `content`, for reading."""
    import h5py

    return h5py.File(io.BytesIO(content))


def create_hdf5_file(buffer: io.BytesIO) -> h5py.File:
    """Create an HDF5 file in `buffer`, in the format of HDF5 1.10."""
    import h5py

    return h5py.File(buffer, "w", libver=("v110", "v110"))


def read_json_dataset(file: h5py.File, name: str) -> Any:
    """Return the value of the JSON dataset `name`."""
    return json.loads(file[name][()].tobytes())


def write_json_dataset(file: h5py.File, name: str, value: object) -> None:
    """Store `value` as the JSON dataset `name`."""
    file.create_dataset(name, data=np.frombuffer(json.dumps(value).encode(), np.uint8), **DATASET_OPTIONS)


def _format_first_line(checksum: str, size: int) -> bytes:
    return _SIGNATURE + f"{VERSION} {checksum} {size:012}\n".encode()


def _compute_checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:24]


def _decode_header(stored: dict[str, Any]) -> Header:
    header = decode_header(stored)
    for layer in header.metadata:  # a layer's name becomes a file name
        if not _LAYER_NAME.fullmatch(layer):
            raise ValueError(f"the layer name {layer!r} is invalid")
    if header.revision and not _REVISION_ID.fullmatch(header.revision):
        raise ValueError(f"the revision id {header.revision!r} is invalid")
    return header


def _read_span(location: str, span: tuple[int, int] | None) -> bytes:
    offset, size = span or (0, -1)
    with open(location, "rb") as file:  # noqa: PTH123 - a Path is slow
        file.seek(offset)
        return file.read(size)


def _read_legacy_header(path: Path, content: bytes) -> dict[str, Any]:
    """Return the header of a file of format 1 to 3, migrated to the current format."""
    with open_hdf5_content(content) as file:
        version = int(file.attrs["version"])
        check_version(path, version, VERSION)
        return migrate_header(read_json_dataset(file, "header"), version)


def _check_stored_version(path: Path, content: bytes) -> None:
    with open_hdf5_content(content) as file:
        check_version(path, int(file.attrs["version"]), VERSION)


def _create_replaced_error(path: Path) -> FileReplacedError:
    return FileReplacedError(f"{path} was replaced while it was read. Try again.", path=path)


@contextmanager
def _detect_deletion(path: Path) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        if path.is_symlink() or path.suffix != ".h5":
            raise
        raise _create_replaced_error(path) from None
