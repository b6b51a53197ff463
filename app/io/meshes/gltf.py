"""glTF 2.0 meshes, as text (.gltf) and binary (.glb). They are in metres once their node transforms are applied."""

import json
import struct
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from scanmend.app.io.meshes.scene_graph import read_scene_graph
from scanmend.app.io.meshes.triangle_mesh import TriangleMesh

_GLB_HEADER = struct.Struct("<4sIII4s")
"""The magic number, the version, the file length, and the length and type of the JSON chunk."""
_COMPRESSION_EXTENSIONS = ("KHR_draco_mesh_compression", "EXT_meshopt_compression", "KHR_meshopt_compression")


def read_gltf(path: Path) -> TriangleMesh:
    """Read the default scene of the .gltf file at `path`."""
    document = _read_document(path)
    _reject_compression(document)
    return read_scene_graph(json.dumps(document).encode(), "gltf", path, metres_per_unit=1.0)


def read_glb(path: Path) -> TriangleMesh:
    """Read the default scene of the .glb file at `path`. The bytes after the header's length are ignored."""
    content = path.read_bytes()
    magic, _, length, json_length, _ = _GLB_HEADER.unpack(content[: _GLB_HEADER.size].ljust(_GLB_HEADER.size))
    if magic != b"glTF":
        raise ValueError(f"the file starts with {magic!r}, expected b'glTF'")
    if len(content) < length:
        raise ValueError(f"the file has {len(content):,} bytes, but its header states {length:,}")
    _reject_compression(json.loads(content[_GLB_HEADER.size :][:json_length]))
    return read_scene_graph(content[:length], "glb", path, metres_per_unit=1.0)


def list_buffer_files(path: Path) -> list[Path]:
    """Return the separate files that contain the geometry of the .gltf file at `path`."""
    uris = (buffer.get("uri", "data:") for buffer in _read_document(path).get("buffers", []))
    return [path.parent / unquote(uri) for uri in uris if not uri.startswith("data:")]


def _read_document(path: Path) -> Any:
    """Parse the first JSON value in the file at `path`, and ignore what follows it."""
    return json.JSONDecoder().raw_decode(path.read_text("utf-8-sig", "replace").lstrip())[0]


def _reject_compression(document: Any) -> None:
    if not isinstance(document, dict):
        raise ValueError("the glTF document is not a JSON object")
    for extension in _COMPRESSION_EXTENSIONS:
        if extension in str(document.get("extensionsRequired")):
            raise ValueError(f"the geometry requires the extension {extension}. Export it without compression")
