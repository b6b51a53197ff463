import pytest
from label_samples import ARTEFACTS, CLASSES, create_complex_parts
from scenes import load_stored_labels, write_labels


@pytest.fixture
def labelled_directory(scan_directory):
    write_labels(scan_directory, "a", artefacts=ARTEFACTS, parts=create_complex_parts(), classes=CLASSES)
    return scan_directory


@pytest.fixture
def source_directory(tmp_path):
    (directory := tmp_path / "source").mkdir()
    return directory


@pytest.fixture
def import_parts(source_directory, scan_directory, cli):
    """Import `source_directory`, and return the part ids and metadata of scan `a`."""

    def run_import():
        cli("import", scan_directory, source_directory)
        labels = load_stored_labels(scan_directory, "a")
        return labels.values["parts"], labels.metadata["parts"]

    return run_import
