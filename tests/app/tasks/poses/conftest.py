import pytest
from brackets import write_cad, write_poses, write_scan


@pytest.fixture
def cad_directory(tmp_path):
    """A directory that contains `bracket.stl`."""
    return write_cad(tmp_path / "cad")


@pytest.fixture
def labelled_directory(tmp_path, cad_directory, cli):
    """A project of the scan `a`, with the two bracket poses approved."""
    directory = write_scan(tmp_path / "scans", "a")
    cli("import", directory, write_poses(tmp_path / "ground_truth", "a"), "--cad", cad_directory, "--approve")
    return directory
