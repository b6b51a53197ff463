"""STL meshes, binary and text. They state no unit."""

from pathlib import Path

import numpy as np

from scanmend.app.io.meshes.scene_graph import read_scene_graph
from scanmend.app.io.meshes.triangle_mesh import TriangleMesh

_COUNT_OFFSET = 80
_HEADER_LENGTH = 84
_RECORD = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("attribute", "<u2")])


def read_stl(path: Path) -> TriangleMesh:
    """Read the STL file at `path`. In a binary file, the bytes after the header's triangle count are ignored."""
    content = path.read_bytes()
    # A binary header can also start with "solid", but text in the count field exceeds any file's length.
    face_count = int.from_bytes(content[_COUNT_OFFSET:_HEADER_LENGTH], "little")
    expected_length = _HEADER_LENGTH + face_count * _RECORD.itemsize
    if expected_length <= len(content):
        face_count = face_count or (len(content) - _HEADER_LENGTH) // _RECORD.itemsize  # streaming writers leave 0
        corners = np.frombuffer(content, _RECORD, face_count, _HEADER_LENGTH)["corners"]
        return TriangleMesh(corners.reshape(-1, 3).astype(float), np.arange(3 * face_count).reshape(-1, 3))
    if len(content) < _HEADER_LENGTH:
        raise ValueError(f"the file has only {len(content)} bytes")
    if b"vertex" not in content[:4096].lower():
        raise ValueError(
            f"the file has {len(content):,} bytes, but the header's {face_count:,} triangles require "
            f"{expected_length:,}. Export or copy it again"
        )
    return read_scene_graph(path.read_text("utf-8", "replace").encode(), "stl", path)
