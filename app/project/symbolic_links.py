"""Keep symbolic links in a store from redirecting writes to other directories."""

from collections.abc import Iterable
from pathlib import Path

from scanmend.app.core.errors import ScanmendError
from scanmend.app.core.hints import Hint


def reject_symbolic_links(trusted_directory: Path, path: Path, *, recursive: bool = False) -> None:
    """Raise `ScanmendError` if a component of `path` below `trusted_directory` is a symbolic link.

    With `recursive`, the contents of the directory `path` are checked too.
    """
    _reject_first_link(parent for parent in (path, *path.parents) if trusted_directory in parent.parents)
    if recursive:
        _reject_first_link(path.rglob("*"))


def _reject_first_link(paths: Iterable[Path]) -> None:
    if link := next(filter(Path.is_symlink, paths), None):
        raise ScanmendError(
            f"{link} is a symbolic link to {link.readlink()}, and Scanmend does not write through links. "
            "Remove the link, or store the labels elsewhere.",
            path=link,
            hint=Hint.SELECT_STORE,
        )
