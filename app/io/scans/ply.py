"""PLY clouds: plain, PhoXi, Zivid, RealSense and Stanford range grids."""

import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import BinaryIO

import numpy as np

from scanmend.app.core.camera import Camera
from scanmend.app.core.scan import check_point_count
from scanmend.app.io.scans.clouds import RawCloud, build_records
from scanmend.app.io.scans.records import MAX_HEADER_LINE_BYTES, read_records

_METRES_COMMENT = "unit: metres"
_MAX_HEADER_LINE_COUNT = 2000
_DTYPES = {
    "char": "i1",
    "uchar": "u1",
    "short": "i2",
    "ushort": "u2",
    "int": "i4",
    "uint": "u4",
    "float": "f4",
    "double": "f8",
}
_BYTE_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}
_GRID_SIZE_PATTERNS = (
    r"width\s*[=:]?\s*(?P<columns>\d+)[\s\S]*?height\s*[=:]?\s*(?P<rows>\d+)",
    r"num_cols\s+(?P<columns>\d+)[\s\S]*?num_rows\s+(?P<rows>\d+)",
)
_ZIVID_SHAPES = (
    (1200, 1920),
    (1200, 1944),
    (2048, 2448),
    (1024, 1224),
    (512, 612),
    (600, 972),
    (2816, 2816),
    (1408, 1408),
)


@dataclass
class _Element:
    """An element declaration in a PLY header."""

    count: int
    scalars: list[tuple[str, str]] = field(default_factory=list)
    lists: list[tuple[str, str]] = field(default_factory=list)
    """The types of each list's length and entries."""
    is_list: list[bool] = field(default_factory=list)
    """Whether each property is a list, in file order."""


def read_ply(path: Path) -> RawCloud:
    """Read the vertices of `path`, with the grid, unit and camera that its comments or other elements state."""
    with path.open("rb") as file:
        encoding, comments, elements = _read_header(file)
        if "vertex" not in elements:
            raise ValueError("the header declares no vertex element")
        tables = {}
        for name, element in elements.items():
            check_point_count(element.count if name in ("vertex", "range_grid") else 0)
            if name == "range_grid":
                tables[name] = _read_range_grid(file, element, encoding)
            elif element.lists and element.count:
                if "vertex" in tables:
                    break  # faces, which a scan does not use
                tables[name] = _read_scalar_properties(file, element, is_text=encoding == "ascii")
            elif element.scalars:
                tables[name] = read_records(file, np.dtype(element.scalars), element.count, is_text=encoding == "ascii")
    vertices = tables["vertex"]
    metres_per_unit = 1.0 if _METRES_COMMENT in comments else None
    shape = next(
        (
            (int(match["rows"]), int(match["columns"]))
            for pattern in _GRID_SIZE_PATTERNS
            if (match := re.search(pattern, comments))
        ),
        None,
    )
    if "range_grid" in tables:
        if not shape or shape[0] * shape[1] != len(tables["range_grid"]):
            raise ValueError(
                f"range_grid has {len(tables['range_grid']):,} entries, but (num_rows, num_cols) is {shape}"
            )
        vertex_indices = tables["range_grid"].reshape(shape)[::-1].ravel()  # rows are stored from the bottom up
        pixel_indices = np.full(len(vertices), -1)
        pixel_indices[vertex_indices[vertex_indices >= 0]] = np.flatnonzero(vertex_indices >= 0)
        return RawCloud(vertices, shape, pixel_indices, metres_per_unit)
    camera_table = tables.get("camera")
    if (
        camera_table is not None
        and len(camera_table)
        and {"viewportx", "viewporty"} <= set(camera_table.dtype.names or ())
    ):  # PCL
        shape = shape or (int(camera_table["viewporty"][0]), int(camera_table["viewportx"][0]))
    if "zivid" in comments:
        shape = shape or next((size for size in _ZIVID_SHAPES if size[0] * size[1] == len(vertices)), None)
    if shape and (shape[0] * shape[1] != len(vertices) or min(shape) < 2):
        shape = None
    camera = None
    if "camera_matrix" in tables and not shape and tables["camera_matrix"]["cm0"][0] > 0:
        camera = Camera.from_parameters([float(tables["camera_matrix"][f"cm{index}"][0]) for index in (0, 4, 2, 5)])
    return RawCloud(vertices, shape, metres_per_unit=0.001 if "zivid" in comments else metres_per_unit, camera=camera)


def _read_header(file: BinaryIO) -> tuple[str, str, dict[str, _Element]]:
    """Return the encoding, the lower-case comments and the elements by name."""
    if file.readline(16).decode("utf-8-sig", "replace").strip().lower() != "ply":
        raise ValueError("the file has no PLY header")
    encoding, comments = "", ""
    elements: dict[str, _Element] = {}
    for line in islice(iter(lambda: file.readline(MAX_HEADER_LINE_BYTES), b""), _MAX_HEADER_LINE_COUNT):
        text = line.decode(errors="replace")
        match [token.lower() for token in text.split()[:1]] + text.split()[1:]:
            case ["end_header"] if encoding:
                return encoding, comments.lower(), elements
            case ["format", name, _] if name.lower() in _BYTE_ORDERS:
                encoding = name.lower()
            case ["element", name, count] if count.isdigit():
                elements[name.lower()] = element = _Element(int(count))
            case ["property", "list", length_type, entry_type, _] if elements and encoding:
                element.lists.append((_parse_dtype(length_type, encoding), _parse_dtype(entry_type, encoding)))
                element.is_list.append(True)
            case ["property", type_name, name] if elements and encoding:
                element.scalars.append((name, _parse_dtype(type_name, encoding)))
                element.is_list.append(False)
            case ["comment" | "obj_info", *_] | []:
                comments += text
            case _:
                raise ValueError(f"the header has the invalid line {text.strip()[:60]!r}")
    raise ValueError("the header is truncated: it has no end_header line")


def _parse_dtype(name: str, encoding: str) -> str:
    if name.lower() not in _DTYPES and not re.fullmatch(r"u?int(8|16|32|64)|float(32|64)", name.lower()):
        raise ValueError(f"the header has the unknown type {name[:20]!r}")
    return _BYTE_ORDERS[encoding] + np.dtype(_DTYPES.get(name.lower(), name.lower())).str[1:]


def _read_scalar_properties(file: BinaryIO, element: _Element, *, is_text: bool) -> np.ndarray:
    """Read the scalar properties of the variable-length records of `element`, and skip their lists."""
    rows: list[tuple[float, ...]] = []
    for _ in range(element.count):
        tokens = iter(next(filter(bytes.strip, file), b"").split()) if is_text else None

        def read_value(dtype: str, tokens: Iterator[bytes] | None = tokens) -> float:
            content = file.read(np.dtype(dtype).itemsize) if tokens is None else next(tokens, b"")
            if not content:
                raise ValueError(f"the file is truncated after {len(rows):,} of {element.count:,} records")
            return np.frombuffer(content, dtype)[0].item() if tokens is None else float(content)

        scalars, lists = iter(element.scalars), iter(element.lists)
        row = []
        for is_list in element.is_list:
            if is_list:
                length_dtype, entry_dtype = next(lists)
                for _ in range(int(read_value(length_dtype))):
                    read_value(entry_dtype)
            else:
                row.append(read_value(next(scalars)[1]))
        rows.append(tuple(row))
    return np.array(rows, element.scalars)


def _read_range_grid(file: BinaryIO, element: _Element, encoding: str) -> np.ndarray:
    """Return the vertex index of each grid position, or -1 where it is empty."""
    if encoding == "ascii":
        lines = list(islice(filter(bytes.strip, file), element.count))
        return np.array([-1 if line[:1] == b"0" else int(line.split()[1]) for line in lines])
    length_dtype, entry_dtype = map(np.dtype, element.lists[0])
    content, offset, vertex_indices = file.read(), 0, []
    for _ in range(element.count):
        has_vertex = any(content[offset : offset + length_dtype.itemsize])
        offset += length_dtype.itemsize
        vertex_indices.append(np.frombuffer(content, entry_dtype, 1, offset)[0] if has_vertex else -1)
        offset += has_vertex * entry_dtype.itemsize
    file.seek(offset - len(content), io.SEEK_CUR)
    return np.array(vertex_indices, np.int64)


def encode_ply(cloud: RawCloud) -> bytes:
    """Encode `cloud` as binary PLY, with PCL's grid size comments, and a range grid unless it is in raster order."""
    cloud = replace(cloud, fields=_flatten_fields(cloud.fields))
    type_names = {np.dtype(code): name for name, code in _DTYPES.items()}
    lines, field_dtypes = ["ply", "format binary_little_endian 1.0"], []
    if cloud.shape:
        lines += [f"obj_info num_cols {cloud.shape[1]}", f"obj_info num_rows {cloud.shape[0]}"]
    if cloud.metres_per_unit == 1:
        lines.append(f"comment {_METRES_COMMENT}")
    lines.append(f"element vertex {len(cloud.fields)}")
    for name in cloud.fields.dtype.names or ():
        dtype = cloud.fields.dtype[name].newbyteorder("<")
        field_dtypes.append((name, dtype if dtype in type_names else np.dtype("<f8")))
        lines.append(f"property {type_names[field_dtypes[-1][1]]} {name}")
    bodies = [np.ascontiguousarray(cloud.fields.astype(field_dtypes, copy=False)).view(np.uint8).data]
    if cloud.shape and cloud.pixels is not None:
        range_grid = np.zeros(cloud.shape, [("length", "u1"), ("vertex", "<i4")])
        vertex_indices = np.flatnonzero(cloud.pixels >= 0)
        (
            range_grid["length"].flat[cloud.pixels[vertex_indices]],
            range_grid["vertex"].flat[cloud.pixels[vertex_indices]],
        ) = 1, vertex_indices
        packed = range_grid[::-1].copy().view(np.uint8).reshape(-1, 5)
        lines += [f"element range_grid {range_grid.size}", "property list uchar int vertex_indices"]
        bodies.append(packed[(packed[:, :1] > 0) | (np.arange(5) == 0)].data)
    return b"".join(["\n".join([*lines, "end_header\n"]).encode(), *bodies])


def _flatten_fields(fields: np.ndarray) -> np.ndarray:
    """Split each multi-valued field of `fields` into scalars, since a PLY property has one value."""
    names = fields.dtype.names or ()
    if all(fields[name].ndim == 1 for name in names):
        return fields
    columns: dict[str, np.ndarray] = {}
    for name in names:
        columns |= (
            {name: fields[name]}
            if fields[name].ndim == 1
            else {f"{name}_{index}": column for index, column in enumerate(fields[name].T)}
        )
    return build_records(columns)
