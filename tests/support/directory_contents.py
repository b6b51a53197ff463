"""Read what a command wrote to a directory."""


def read_files(directory):
    """Return the content of every file by its relative path, hidden files included."""
    paths = (path for path in directory.rglob("*") if path.is_file())
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in paths}


def read_visible_files(directory):
    """Return the result of `read_files` without hidden files."""
    return {name: content for name, content in read_files(directory).items() if not name.startswith(".")}


def list_visible_files(directory):
    """Return the set of relative paths under `directory`, without hidden files."""
    return set(read_visible_files(directory))
