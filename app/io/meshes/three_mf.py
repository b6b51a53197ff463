"""3MF packages: the core specification, colour groups, and the production extension's references to other parts."""

import zipfile
from functools import cache
from pathlib import Path
from urllib.parse import unquote
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np

from scanmend.app.io.meshes.triangle_mesh import Appearance, TriangleMesh, concatenate_meshes

_METRES_PER_UNIT = {
    "micron": 1e-6,
    "millimeter": 1e-3,
    "centimeter": 1e-2,
    "inch": 0.0254,
    "foot": 0.3048,
    "meter": 1.0,
}
_PATH_ATTRIBUTE = "{http://schemas.microsoft.com/3dmanufacturing/production/2015/06}path"
_MAX_PART_BYTES = 1_000_000_000
_MAX_FACE_COUNT = 20_000_000
"""Nested components multiply, so a small file can describe any number of faces."""
_MAX_NESTING_DEPTH = 64


def read_3mf(path: Path) -> TriangleMesh:
    """Join the build items of the 3MF file at `path`, with their components and transforms. Supports are omitted."""
    with zipfile.ZipFile(path) as archive:
        return _Package(archive).read_build()


class _Package:
    """The model parts of an open 3MF `archive`. Object ids are unique only within a part."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        self._entries = {_normalise_part_name(entry.filename): entry for entry in archive.infolist()}
        self._get_part = cache(self._parse_part)
        self._get_object = cache(self._read_object)

    def read_build(self) -> TriangleMesh:
        """Return the build of the root model part, with its unit."""
        relationships = self._get_part("_rels/.rels")
        targets = (link.attrib["Target"] for link in relationships if link.get("Type", "").endswith("/3dmodel"))
        part_name = next(targets, "3D/3dmodel.model")
        model = self._get_part(part_name)
        if (unit := model.get("unit", "millimeter")) not in _METRES_PER_UNIT:
            raise ValueError(f"the unit is {unit!r}, expected one of {', '.join(_METRES_PER_UNIT)}")
        meshes = self._place_objects(model.findall("{*}build/{*}item"), part_name, 0)
        return concatenate_meshes(meshes, _METRES_PER_UNIT[unit])

    def _parse_part(self, part_name: str) -> Element:
        entry = self._entries[_normalise_part_name(part_name)]
        if entry.file_size > _MAX_PART_BYTES:
            raise ValueError(f"{entry.filename} has {entry.file_size:,} bytes, and the limit is {_MAX_PART_BYTES:,}")
        return ElementTree.fromstring(self._archive.read(entry))

    def _place_objects(self, references: list[Element], part_name: str, depth: int) -> list[TriangleMesh]:
        """Return the transformed object of each item or component in `references`."""
        if depth > _MAX_NESTING_DEPTH:
            raise ValueError(f"the components are cyclic, or nested more than {_MAX_NESTING_DEPTH} levels deep")
        meshes, face_count = [], 0
        for reference in references:
            mesh = self._get_object(reference.get(_PATH_ATTRIBUTE, part_name), reference.attrib["objectid"], depth)
            if mesh is None:
                continue
            if (face_count := face_count + len(mesh.faces)) > _MAX_FACE_COUNT:
                raise ValueError(f"the assembly has more than {_MAX_FACE_COUNT:,} triangles")
            transform = np.eye(4)
            if text := reference.get("transform"):
                transform[:3] = np.array(text.split(), float).reshape(4, 3).T  # 3MF multiplies row vectors
            meshes.append(mesh.apply_transform(transform))
        return meshes

    def _read_object(self, part_name: str, object_id: str, depth: int) -> TriangleMesh | None:
        resources = {node.get("id"): node for node in self._get_part(part_name).iterfind("{*}resources/*")}
        if (node := resources.get(object_id)) is None:
            raise ValueError(f"{part_name} has no object with id {object_id!r}")
        if node.get("type") in ("support", "solidsupport"):
            return None
        meshes = self._place_objects(node.findall("{*}components/{*}component"), part_name, depth + 1)
        if node.find("{*}mesh/{*}triangles/{*}triangle") is not None:
            meshes.append(_read_object_mesh(node, resources))
        return concatenate_meshes(meshes) if meshes else None


def _normalise_part_name(name: str) -> str:
    return unquote(name).strip("/").lower()


def _read_object_mesh(node: Element, resources: dict[str | None, Element]) -> TriangleMesh:
    vertex_nodes = node.iterfind("{*}mesh/{*}vertices/{*}vertex")
    vertices = np.array([[vertex.attrib[axis] for axis in "xyz"] for vertex in vertex_nodes], float).reshape(-1, 3)
    triangles = [triangle.attrib for triangle in node.iterfind("{*}mesh/{*}triangles/{*}triangle")]
    faces = np.array([(triangle["v1"], triangle["v2"], triangle["v3"]) for triangle in triangles], np.int64)

    @cache
    def get_colour(group_id: str | None, index: str) -> tuple[int, ...]:
        """Return the RGB of a base material or of a colour, or () for any other property."""
        entries = resources.get(group_id, ())
        entry = entries[int(index)].attrib if int(index) < len(entries) else {}
        return tuple(bytes.fromhex((entry.get("displaycolor") or entry.get("color", ""))[1:7]))

    default_group, default_index = node.get("pid"), node.get("pindex", "0")
    corner_colours = [
        get_colour(triangle.get("pid", default_group), triangle.get(key) or triangle.get("p1", default_index))
        for triangle in triangles
        for key in ("p1", "p2", "p3")
    ]
    if not all(corner_colours):
        return TriangleMesh(vertices, faces)
    # Colours belong to the corners of triangles, so adjacent triangles cannot share their vertices.
    appearance = Appearance(faces.size, np.array(corner_colours, np.uint8))
    return TriangleMesh(vertices[faces.ravel()], np.arange(faces.size).reshape(-1, 3), (appearance,))
