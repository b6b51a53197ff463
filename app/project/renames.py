"""Detect that an open directory, or one of its ancestors, was renamed."""

import os
from pathlib import Path


class DirectoryInodes:
    """The inode numbers of a directory and its ancestors, which a rename preserves."""

    def __init__(self, directory: Path) -> None:
        self._inodes = {path: path.stat().st_ino for path in (*reversed(directory.parents), directory)}

    def find_rename(self) -> tuple[Path, Path] | None:
        """Return the old and new path of the topmost directory that was renamed within its parent."""
        for path, inode in self._inodes.items():
            if path.exists() and path.stat().st_ino == inode:
                continue
            entries = os.scandir(path.parent) if path.parent.exists() else ()
            names = [entry.name for entry in entries if entry.is_dir(follow_symlinks=False) and entry.inode() == inode]
            if names:
                return path, path.with_name(names[0])
        return None


def rebase_path(path: Path, old_directory: Path, new_directory: Path) -> Path:
    """Return the location of `path` after `old_directory` was renamed to `new_directory`."""
    return new_directory / path.relative_to(old_directory) if path.is_relative_to(old_directory) else path
