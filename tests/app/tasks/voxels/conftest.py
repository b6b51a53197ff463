import pytest
from objects import write_image_set


@pytest.fixture
def set_directory(tmp_path):
    """The image set `thing`: eight images with cameras, and no labels."""
    return write_image_set(tmp_path / "sets/thing")
