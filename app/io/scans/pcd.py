"""PCL's PCD clouds, in all three encodings."""

import math
import struct
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import BinaryIO

import numpy as np

from scanmend.app.core.scan import check_point_count
from scanmend.app.io.scans.clouds import RawCloud, build_records
from scanmend.app.io.scans.records import MAX_HEADER_LINE_BYTES, read_records

_PADDING_PREFIX = "_padding"
_HEADER_KEYS = {"version", "fields", "size", "type", "count", "width", "height", "viewpoint", "points", "data"}
_MAX_VALUES_PER_FIELD = 4096
_MAX_COMPRESSION_RATIO = 100
_MAX_HEADER_LINE_COUNT = 200


def read_pcd(path: Path) -> RawCloud:
    """Read a PCD file. It is organized if both WIDTH and HEIGHT exceed 1."""
    with path.open("rb") as file:
        header = _read_header(file)
        width, height = int(header["width"][0]), int(header.get("height", ["1"])[0])
        point_count = int(header.get("points", [width * height])[0])
        check_point_count(point_count)
        if point_count != width * height or min(width, height) < 0:
            raise ValueError(f"the header declares {point_count:,} points for a grid of {width} x {height}")
        dtype, encoding = _parse_record_dtype(header), header["data"][0].lower()
        if encoding == "binary_compressed":
            fields = _read_compressed_records(file, dtype, point_count)
        elif encoding in ("ascii", "binary"):
            fields = read_records(file, dtype, point_count, is_text=encoding == "ascii")
        else:
            raise ValueError(f"the encoding {encoding!r} is not ascii, binary or binary_compressed")
    if any(name.startswith(_PADDING_PREFIX) for name in dtype.names or ()):
        fields = build_records(
            {name: fields[name] for name in dtype.names or () if not name.startswith(_PADDING_PREFIX)}
        )
    viewpoint = header.get("viewpoint", ())
    cloud = RawCloud(fields, (height, width) if min(width, height) > 1 else None)
    return replace(cloud, viewpoint=tuple(viewpoint)) if len(viewpoint) == len(cloud.viewpoint) else cloud


def _read_header(file: BinaryIO) -> dict[str, list[str]]:
    header = {}
    for line in islice(iter(lambda: file.readline(MAX_HEADER_LINE_BYTES), b""), _MAX_HEADER_LINE_COUNT):
        key, *tokens = line.decode("utf-8-sig", "replace").partition("#")[0].split() or [""]
        if key and key.lower() not in _HEADER_KEYS:
            raise ValueError(f"the header has the key {key[:20]!r}, so the file is not PCD")
        header[key.lower()] = tokens
        if "data" in header:
            return header
    raise ValueError("the header is truncated: it has no DATA line")


def _parse_record_dtype(header: dict[str, list[str]]) -> np.dtype:
    value_counts = header.get("count", ["1"] * len(header["fields"]))
    field_dtypes: list[tuple[str, str, tuple[int, ...]]] = []
    for name, type_code, size, value_count in zip(
        header["fields"], header["type"], header["size"], value_counts, strict=True
    ):
        field_name = f"{_PADDING_PREFIX}{len(field_dtypes)}" if name == "_" else name  # PCL names all padding "_"
        field_dtypes.append(
            (
                field_name,
                f"<{type_code.lower()}{size}",
                () if value_count == "1" else (min(int(value_count), _MAX_VALUES_PER_FIELD),),
            )
        )
    try:
        return np.dtype(field_dtypes)
    except TypeError:
        raise ValueError(f"the header has an unknown TYPE or SIZE: {header['type']}, {header['size']}") from None


def _read_compressed_records(file: BinaryIO, dtype: np.dtype, point_count: int) -> np.ndarray:
    """Read `point_count` records from one LZF block, which stores each field contiguously."""
    import lzf

    compressed_size, size = struct.unpack("<II", file.read(8).ljust(8, b"\xff"))
    block = file.read()[:compressed_size]
    if size != point_count * dtype.itemsize:  # PCL omits the padding when it compresses
        dtype = np.dtype([(name, dtype[name]) for name in dtype.names or () if not name.startswith(_PADDING_PREFIX)])
    if (
        len(block) < compressed_size
        or size != point_count * dtype.itemsize
        or size > _MAX_COMPRESSION_RATIO * compressed_size
    ):
        raise ValueError(
            f"the compressed block does not match {point_count:,} points; the file is truncated or corrupt"
        )
    content = (lzf.decompress(block, size) if size else b"") or b""
    if not dtype.fields:
        raise ValueError("the header names no fields")
    return build_records(
        {
            name: np.frombuffer(content, field_dtype, point_count, offset * point_count)
            for name, (field_dtype, offset, *_) in dtype.fields.items()
        }
    )


def encode_pcd(cloud: RawCloud) -> bytes:
    """Encode `cloud` as a binary PCD file."""
    fields = cloud.fields.astype(
        [(name, cloud.fields.dtype[name].newbyteorder("<")) for name in cloud.fields.dtype.names or ()]
    )
    names = fields.dtype.names or ()
    height, width = cloud.shape or (1, len(fields))
    header = {
        "VERSION": ["0.7"],
        "FIELDS": names,
        "SIZE": [fields.dtype[name].base.itemsize for name in names],
        "TYPE": [fields.dtype[name].base.kind.upper() for name in names],
        "COUNT": [math.prod(fields.dtype[name].shape) for name in names],
        "WIDTH": [width],
        "HEIGHT": [height],
        "VIEWPOINT": cloud.viewpoint,
        "POINTS": [len(fields)],
        "DATA": ["binary"],
    }
    return (
        "".join(f"{key} {' '.join(map(str, tokens))}\n" for key, tokens in header.items()).encode() + fields.tobytes()
    )
