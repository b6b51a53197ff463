"""Pair the names in a camera file with photos. A name may have other directories, another suffix, or no suffix."""

import os
from collections.abc import Iterable
from pathlib import Path

from scanmend.app.io.path_matching import PathMatcher, Reference, Target

PhotoSizes = dict[Path, tuple[int, int]]
"""The stored width and height of each photo, in the image set's order."""


def match_photos(names: Iterable[str], photos: Iterable[Path]) -> dict[str, Path]:
    """Return the photo of each of `names` that has one.

    Raise `ValueError` if a pair is ambiguous, or if the names are only those of another directory's photos.
    """
    paths = {photo.absolute(): photo for photo in photos}
    base_directory = Path(os.path.commonpath({path.parent for path in paths}))
    targets = [Target(path, base_directory, (path.name.lower(), path.stem.lower())) for path in paths]
    known_names = {name for target in targets for name in target.names}
    references = []
    for name in dict.fromkeys(names):
        reference = Reference(name.strip('"'), name, name)
        if reference.parts[-1] not in known_names and "." in reference.parts[-1]:
            reference = Reference(reference.path.rpartition(".")[0], name, name)
        references.append(reference)
    matches = PathMatcher(targets).match_references(references)
    if problems := [*matches.ambiguities.values(), *([] if matches.values else matches.rejections)]:
        raise ValueError(problems[0])
    return {name: paths[path] for path, name in matches.values.items()}
