"""The entry point of `scanmend`. It imports lazily, so that each command loads only the libraries that it uses."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from scanmend.app.project.project import Project


def _launch_window(open_project: Callable[[], Project] | None) -> None:
    from scanmend.widgets.main_window.application import run_window

    run_window(open_project)


def _open_paths(paths: list[str]) -> str | None:
    """Run the window on `paths`, and return the error message if they cannot be opened."""
    from scanmend import Project, ScanmendError

    try:
        _launch_window((lambda: Project(*paths)) if paths else None)
    except ScanmendError as error:
        return str(error)
    return None


def _is_unambiguous_path(argument: str) -> bool:
    """Return whether `argument` is an existing path that cannot also be the name of a command or an option."""
    return Path(argument).exists() and not argument.replace("-", "").isalnum()


def main() -> None:
    """Run the command line in `sys.argv`, and exit with its status."""
    from scanmend.app.utils.memory import configure_allocator

    configure_allocator()
    arguments = sys.argv[1:]
    # The argument parser is slow to import, and paths alone do not need it.
    if all(map(_is_unambiguous_path, arguments)):
        sys.exit(_open_paths(arguments))

    from scanmend.app.cli.program import run_cli

    sys.exit(run_cli(arguments, _launch_window))


if __name__ == "__main__":
    main()
