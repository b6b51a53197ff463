"""Assign object names to the mesh files of a CAD directory."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from scanmend.app.io.meshes.triangles import SUFFIXES, find_meshes, list_visible_files

MODELS_INFO = "models_info.json"
_GENERIC_STEMS = (
    "textured",
    "textured_simple",
    "model",
    "model_normalized",
    "mesh",
    "scene",
    "visual",
    "nontextured",
    "collision",
)
"""Stems that name a file's role and not its object, in order of preference."""
_GENERIC_DIRECTORY = re.compile(
    r"mesh(es)?|models?|visual|collision|google_\d+k|poisson|tsdf|" + "|".join(suffix[1:] for suffix in SUFFIXES),
    re.IGNORECASE,
)
_UNSUPPORTED_SUFFIXES = (
    *(".igs", ".iges", ".sldprt", ".sldasm", ".ipt", ".iam", ".f3d", ".fcstd", ".catpart", ".prt", ".x_t", ".x_b"),
    *(".sat", ".jt", ".3dm", ".dae", ".fbx", ".off", ".wrl", ".3ds", ".usdz"),
)


@dataclass(frozen=True)
class MeshFiles:
    """The files of a CAD directory, by their use."""

    paths: dict[str, Path]
    """The file of each object, by name."""
    aliases: dict[str, str]
    """The name of each object that is named after its directory, by the stem of its file, if that stem is unique."""
    variants: dict[Path, str]
    """The unused files of objects that have several, each with the object's name."""
    unsupported_paths: list[Path]
    """The files in CAD formats that have no reader, unless their object has a readable file."""


def list_mesh_files(cad_path: Path) -> MeshFiles:
    """Name the objects at `cad_path`: a mesh file, a directory or a BOP dataset. Raise if it has no meshes.

    An object's name is the stem of its file, preceded by its directory if another object has that stem. A directory
    whose files all have generic stems is one object, and gives the name. Files that differ only in their format, or in
    a generic directory, are variants of one object.
    """
    root = cad_path / "models" if (cad_path / "models" / MODELS_INFO).is_file() else cad_path
    files = find_meshes(root)
    directories = {path: _get_object_directory(path, root) for path in files}
    collections = {directories[path] for path in files if path.stem.lower() not in _GENERIC_STEMS} | {PurePosixPath()}

    def get_object_path(path: Path) -> PurePosixPath:
        directory = _get_object_directory(path, root)
        return (
            directory / path.stem if directory in collections or path.stem.lower() not in _GENERIC_STEMS else directory
        )

    groups = defaultdict(list)
    for path in sorted(files, key=_compute_preference):
        groups[str(get_object_path(path)).casefold()].append(path)
    object_paths = {group[0]: get_object_path(group[0]) for group in groups.values()}
    name_counts = Counter(object_path.name for object_path in object_paths.values())
    names = {
        path: object_path.name if name_counts[object_path.name] == 1 else str(object_path)
        for path, object_path in sorted(object_paths.items())
    }
    stem_counts = Counter(path.stem for path in names)
    return MeshFiles(
        paths={name: path for path, name in names.items()},
        aliases={
            path.stem: name
            for path, name in names.items()
            if stem_counts[path.stem] == 1 and path.stem not in name_counts
        },
        variants={path: names[selected] for selected, *others in groups.values() for path in others},
        unsupported_paths=[
            path
            for path in list_visible_files(root, _UNSUPPORTED_SUFFIXES)
            if str(get_object_path(path)).casefold() not in groups
        ],
    )


def _get_object_directory(path: Path, root: Path) -> PurePosixPath:
    """Return the directory of `path` relative to `root`, without its generic components."""
    return PurePosixPath(
        *(name for name in path.relative_to(root).parts[:-1] if not _GENERIC_DIRECTORY.fullmatch(name))
    )


def _compute_preference(path: Path) -> tuple[bool, int, int, Path]:
    """Return the sort key of a variant. It does not depend on the installed extras, so neither do stored poses."""
    stem = path.stem.lower()
    stem_rank = _GENERIC_STEMS.index(stem) if stem in _GENERIC_STEMS else 0
    return path.parent.name.lower() == "collision", stem_rank, SUFFIXES.index(path.suffix.lower()), path
