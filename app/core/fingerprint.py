"""Content hashes of an item's files. Labels are bound to content, not to file names."""

import hashlib
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from scanmend.app.core.errors import wrap_read_errors
from scanmend.app.core.photo import get_photo_names


@dataclass(frozen=True)
class Fingerprint:
    """The fingerprint of a scan's file, or of an image set's images in order."""

    hash: str = ""
    """SHA-256, in hexadecimal."""
    size: int | None = None
    """In bytes. Label files of format 1 omit it."""
    image_hashes: Mapping[str, str] = field(default_factory=dict)
    """For an image set, the hash of each image by file name."""
    inodes: tuple[int, ...] = field(default=(), compare=False)
    """The inode numbers of the files. They distinguish a renamed file from a copy."""

    def is_equivalent(self, other: Fingerprint) -> bool:
        """Compare two contents, ignoring the order of images, which a rename can change."""
        same_images = bool(self.image_hashes) and sorted(self.image_hashes.values()) == sorted(
            other.image_hashes.values()
        )
        return self.hash == other.hash or same_images


def compute_fingerprint(files: Sequence[Path], *, is_image_set: bool = False) -> Fingerprint:
    """Hash the single file of a scan, or with `is_image_set` the images of an image set."""
    image_hashes = dict(zip(get_photo_names(files), map(hash_files, files), strict=True)) if is_image_set else {}
    stats = stat_files(files)
    inodes = tuple(stat.st_ino for stat in stats)
    return Fingerprint(hash_files(*files), sum(stat.st_size for stat in stats), image_hashes, inodes)


def hash_files(*paths: Path) -> str:
    """Return the SHA-256 of the concatenated files."""
    digest = hashlib.sha256()
    for path in paths:
        with wrap_read_errors(path), path.open("rb") as file:
            hashlib.file_digest(file, lambda: digest)
    return digest.hexdigest()


def stat_files(files: Iterable[Path]) -> list[os.stat_result]:
    """Return the status of each file, or raise an error that names the unreadable one."""
    stats = []
    for path in files:
        with wrap_read_errors(path):
            stats.append(path.stat())
    return stats


def compute_stamp(files: Sequence[Path], parameters: object = None) -> str:
    """Return a digest that changes when one of `files` is rewritten or `parameters` changes. No file is opened."""
    signatures = [
        (path.name, stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
        for path, stat in zip(files, stat_files(files), strict=True)
    ]
    return hashlib.sha256(ascii((signatures, parameters)).encode()).hexdigest()[:24]
