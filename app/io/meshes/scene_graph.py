"""Read a mesh file with trimesh, and flatten its scene graph."""

import io
from pathlib import Path
from typing import Any

import numpy as np

from scanmend.app.io.meshes.triangle_mesh import Appearance, TriangleMesh, concatenate_meshes

GLTF_GAMMA = 2.2
"""glTF's vertex and material colours are linear, and this exponent approximates sRGB."""


def read_scene_graph(content: bytes, file_type: str, path: Path, metres_per_unit: float | None = None) -> TriangleMesh:
    """Parse `content` as `file_type`, and join all its mesh instances in the root frame.

    `path` locates the materials, textures and buffers that `content` refers to.
    """
    import trimesh

    resolver = trimesh.resolvers.FilePathResolver(str(path))
    scene = trimesh.load_scene(io.BytesIO(content), file_type, resolver=resolver, process=False)
    instances = []
    for node in scene.graph.nodes_geometry:
        transform, geometry_name = scene.graph[node]
        if isinstance(geometry := scene.geometry[geometry_name], trimesh.Trimesh) and len(geometry.faces):
            appearance = _read_appearance(geometry, is_linear=file_type in ("glb", "gltf"))
            mesh = TriangleMesh(np.asarray(geometry.vertices), np.asarray(geometry.faces), (appearance,))
            instances.append(mesh.apply_transform(transform))
    return concatenate_meshes(instances, metres_per_unit)


def _read_appearance(geometry: Any, *, is_linear: bool) -> Appearance:
    from trimesh.visual.color import DEFAULT_COLOR, to_rgba

    visual, vertex_count = geometry.visual, len(geometry.vertices)
    colours = visual.vertex_colors if visual.kind in ("vertex", "face") else None
    if visual.kind == "texture":
        material = visual.material
        texture = getattr(material, "baseColorTexture", None) or getattr(material, "image", None)
        # trimesh substitutes a generated image, which has no format, for a texture that is missing.
        if texture is not None and texture.format and np.shape(visual.uv) == (vertex_count, 2):
            return Appearance(vertex_count, texture=texture, uv=np.asarray(visual.uv))
        colours = visual.vertex_attributes.get("color")
        if colours is None and not np.array_equal(material.main_color, DEFAULT_COLOR):
            colours = material.main_color
    if colours is None or np.shape(colours)[:-1] not in ((), (vertex_count,)):
        return Appearance(vertex_count)
    rgb = np.asarray(to_rgba(colours))[..., :3]
    return Appearance(
        vertex_count, np.rint(255 * (rgb / 255) ** (1 / GLTF_GAMMA)).astype(np.uint8) if is_linear else rgb
    )
