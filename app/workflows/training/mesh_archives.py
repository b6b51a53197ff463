"""Locate the mesh collections of a recipe.

A collection such as `parts` is a directory of that name, or the archive `parts.tar.xz` that contains that directory.
Its `CREDITS.tsv` gives the licence and author of each file.
"""

import csv
import io
import tarfile
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

import platformdirs
from filelock import FileLock

from scanmend.app.core.errors import ScanmendError, wrap_read_errors
from scanmend.app.core.fingerprint import hash_files
from scanmend.app.io.meshes.triangles import find_meshes
from scanmend.app.io.text import read_text

_ARCHIVE_SUFFIX = ".tar.xz"
_CREDITS_FILE = "CREDITS.tsv"


def locate_meshes(name: str, sources: Sequence[Path], exclude: Sequence[str] = ()) -> tuple[Path, ...]:
    """List the meshes under `name`, such as `parts/train`, whose file names match no pattern in `exclude`.

    Each of `sources` is a collection, or a directory that contains collections.
    """
    collection_name, _, subdirectory = name.partition("/")
    all_paths = find_meshes(_find_collection(collection_name, sources) / subdirectory)
    paths = tuple(path for path in all_paths if not any(path.match(pattern) for pattern in exclude))
    if not paths:
        raise ScanmendError(f"The recipe excludes every mesh in {name}: its exclude patterns are {list(exclude)}.")
    return paths


def collect_credits(meshes: Iterable[Path]) -> list[str]:
    """Return one line for each licence, with the authors of the `meshes` under it."""
    mesh_paths = set(meshes)
    authors_by_licence = defaultdict(set)
    for directory in {directory for path in mesh_paths for directory in path.parents}:
        if (credits_path := directory / _CREDITS_FILE).is_file():
            with wrap_read_errors(credits_path):
                for row in csv.DictReader(io.StringIO(read_text(credits_path)), delimiter="\t"):
                    if directory / row["file"] in mesh_paths:
                        authors_by_licence[row["licence"]].add(row["author"])
    return [
        f"Meshes by {'; '.join(sorted(authors))}: {licence}" for licence, authors in sorted(authors_by_licence.items())
    ]


def _find_collection(name: str, sources: Sequence[Path]) -> Path:
    archive_name = name + _ARCHIVE_SUFFIX
    for source in sources:
        for path in (source / name, source / archive_name, source.resolve()):
            if path.name == name and path.is_dir():
                return path.absolute()
            if path.name == archive_name and path.is_file():
                return _extract_archive(path) / name
    raise ScanmendError(
        f"The recipe needs the meshes `{name}`. Give --meshes with {archive_name}, a directory named {name}, "
        "or the directory that contains either."
    )


def _extract_archive(archive_path: Path) -> Path:
    """Extract `archive_path` into the user's cache unless it is already there, and return its directory."""
    cache_directory = platformdirs.user_cache_path("scanmend") / "meshes"
    cache_directory.mkdir(parents=True, exist_ok=True)
    directory = cache_directory / hash_files(archive_path)[:16]
    with FileLock(directory.with_suffix(".lock")):
        if not directory.exists():
            with (
                wrap_read_errors(archive_path),
                tarfile.open(archive_path) as archive,
                tempfile.TemporaryDirectory(dir=cache_directory) as staging_directory,
            ):
                archive.extractall(Path(staging_directory) / "content", filter="data")
                (Path(staging_directory) / "content").rename(directory)
    return directory
