import pytest

from scanmend import ScanmendError, read_scan
from scanmend.app.io.yaml_files import parse_yaml


def build_nested_aliases(template):
    levels = (f"a{level + 1}: &a{level + 1} {template % ', '.join([f'*a{level}'] * 10)}\n" for level in range(10))
    return "a0: &a0 {x: 1}\n" + "".join(levels)


OVERSIZED_TEXTS = {
    "lists": build_nested_aliases("[%s]"),
    "merges": build_nested_aliases("{<<: [%s]}"),
    "recursive": "a: &a [*a]",
    "long scalar": f"a: &a {'x' * 2000}\nb: [{'*a, ' * 2000}]",
    "long text": "#" * 1_000_001,
}


@pytest.mark.parametrize("name", OVERSIZED_TEXTS)
def test_read_scan_rejects_oversized_yaml(scan_directory, name):
    (scan_directory / "camera.yaml").write_text(OVERSIZED_TEXTS[name])
    with pytest.raises(ScanmendError, match=r"camera\.yaml.*1,000,000 characters"):
        read_scan(scan_directory / "a.png")


def test_parse_yaml_expands_small_aliases():
    assert parse_yaml("---\n---\nleft: &lens {fx: 2}\nright: {<<: *lens, fy: 3}")["right"] == {"fx": 2, "fy": 3}
