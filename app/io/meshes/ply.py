"""PLY meshes. They state no unit."""

from pathlib import Path

from scanmend.app.io.meshes.scene_graph import read_scene_graph
from scanmend.app.io.meshes.triangle_mesh import TriangleMesh

_TYPE_SIZES = {
    name.encode(): size
    for size, names in (
        (1, "char uchar int8 uint8"),
        (2, "short ushort int16 uint16"),
        (4, "int uint float int32 uint32 float32"),
        (8, "double int64 uint64 float64"),
    )
    for name in names.split()
}


def read_ply_mesh(path: Path) -> TriangleMesh:
    """Read the PLY mesh at `path`. In a binary file, the bytes after the last element are ignored."""
    content = path.read_bytes()
    return read_scene_graph(content[: _compute_binary_length(content)], "ply", path)


def _compute_binary_length(content: bytes) -> int | None:
    """Return the file length that the header of `content` implies, or None for a text file.

    Each list is assumed to be as long in every row as in the first, which trimesh also requires.
    """
    header_length = content.index(b"\n", content.index(b"end_header")) + 1 if b"end_header" in content else 0
    header = content[:header_length]
    if b"format binary" not in header:
        return None
    length, row_length, row_count = header_length, 0, 0
    for words in map(bytes.split, header.splitlines()):
        match words:
            case [b"element", _, count]:
                length, row_length, row_count = length + row_length * row_count, 0, int(count)
            case [b"property", b"list", count_type, value_type, _]:
                count_field = content[length + row_length :][: _TYPE_SIZES[count_type]]
                value_count = int.from_bytes(count_field, "big" if b"big_endian" in header else "little")
                row_length += _TYPE_SIZES[count_type] + value_count * _TYPE_SIZES[value_type]
            case [b"property", value_type, _]:
                row_length += _TYPE_SIZES[value_type]
    return length + row_length * row_count
