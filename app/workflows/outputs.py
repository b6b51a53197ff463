"""Write the outputs of commands other than `export`: one named file, or a set of files for each item."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from scanmend.app.core.fingerprint import hash_files
from scanmend.app.io.image_sets.layout import find_ground_truth
from scanmend.app.io.items import Item
from scanmend.app.io.labels.entries import ExportContext
from scanmend.app.io.manifest import identify_item
from scanmend.app.io.output_transaction import OutputTransaction
from scanmend.app.io.sidecars import find_colour_image
from scanmend.app.project.project import Project
from scanmend.app.project.protected_files import ProtectedFiles


def list_source_files(project: Project) -> ProtectedFiles:
    """Return the files that `project` reads, together with all labelled files."""
    paths = [path for item in project for path in (item.path, find_colour_image(item.path)) if path]
    paths += [path for item in project.image_sets for path in (*item.files, find_ground_truth(item.path)) if path]
    return ProtectedFiles(paths)


def write_file(project: Project | None, path: Path, encode: Callable[[], bytes]) -> None:
    """Write the file that the user named. `encode` is not called if a foreign file exists at `path`."""
    protected_files = ProtectedFiles() if project is None else list_source_files(project)
    with OutputTransaction(path.absolute().parent, protected_files, "file", path.name) as transaction:
        transaction.require_writable(path.name)
        transaction.write_file(path.name, encode())
        transaction.commit()


@dataclass(frozen=True)
class ResultDirectory:
    """An output directory that collects results item by item, over any number of runs, threads and machines."""

    directory: Path
    protected_files: ProtectedFiles
    kind: str
    """Distinguishes the outputs of one item: a task's name for predictions, or for example `parts.label`."""
    preview: bool = False

    @contextmanager
    def open_item_output(self, item: Item) -> Iterator[ExportContext]:
        """Yield an output whose files replace the earlier results of this `kind` for `item`."""
        identity = identify_item(item.key, item.stem, hash_files(*item.files))
        with OutputTransaction(self.directory, self.protected_files, self.kind, item.stem, identity) as transaction:
            yield ExportContext(transaction, preview=self.preview)
            transaction.commit()
