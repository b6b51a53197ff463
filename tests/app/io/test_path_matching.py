from pathlib import Path

import pytest

from scanmend import ScanmendError
from scanmend.app.io import path_matching
from scanmend.app.io.path_matching import PathMatcher, Reference, Target


def match(targets, references, opened="scans", source="source", root=Path("/nonexistent")):
    """Return the matches for `targets` below `root / opened`. A reference is a path, or a path and a scene id."""
    base_directory = root / opened
    matcher = PathMatcher(
        [Target(base_directory / f"{name}.npy", base_directory, [name.rpartition("/")[2]]) for name in targets],
        root / source,
    )
    pairs = [(reference, None) if isinstance(reference, str) else reference for reference in references]
    return matcher.match_references(Reference(path, path, path, scene_id) for path, scene_id in pairs)


def get_values(targets, references, opened="scans", root=Path("/nonexistent"), **options):
    matches = match(targets, references, opened, root=root, **options)
    return [matches.get(root / opened / f"{name}.npy") for name in targets]


@pytest.mark.parametrize(
    ("target", "reference"),
    [
        ("a", "A"),
        ("day1/a", "a"),
        ("day1/a", "labels/train/day1/a"),
        ("day1/a", "valid/labels/a"),
        ("day1/depth/a", "masks_day1/a"),
        ("day1/left/a", "day1/a"),
        ("day1/a", "day1/second_pass/a"),
        ("day1/a", "C:\\captures\\day1\\a"),
        ("a", "runs/segment/predict/a"),
        ("a b", "a_b_png.rf.5f3a9c0d1e2b4a6c8d7e9f0a1b2c3d4e"),
        ("a", "a_rgb"),
    ],
)
def test_match_pairs_consistent_paths(target, reference):
    assert get_values([target], [reference]) == [reference]


@pytest.mark.parametrize(
    ("opened", "target", "source", "reference"),
    [
        ("scans", "day2/x", "masks", "day1/x"),
        ("scans", "tuesday/x", "masks", "monday/x"),
        ("scans", "north/day1/x", "masks", "south/day1/x"),
        ("scans", "1/2/x", "masks", "2/1/x"),
        ("scans", "day2/x", "masks/day1", "x"),
        ("scans/day2", "x", "masks", "day1/x"),
        ("scans/day2/left", "x", "masks", "day1/left/x"),
        ("scans/day2", "x", "masks", "day1/second_pass/x"),
        ("test/000002", "depth/000000", "source", ("000001/000000", 1)),
        ("test/000002", "depth/000000", "masks/000001", "000000"),
        ("test/000001", "depth/000000", "source", ("train/000001/depth/000000", 1)),
        ("scans", "test/000000", "masks", "train/000000"),
        ("test/000001", "depth_left/000000", "source", ("000002/depth_left/000000", 2)),
    ],
)
def test_match_rejects_contradiction(opened, target, source, reference):
    matches = match([target], [reference], opened, source)
    assert not matches.values and not matches.ambiguities
    assert "was not paired with" in matches.rejections[0]


def test_match_rejects_directory_of_unopened_scan(tmp_path):
    (tmp_path / "scans/monday").mkdir(parents=True)
    (tmp_path / "scans/monday/x.npy").touch()
    assert get_values(["x"], ["monday/x"], "scans/tuesday", tmp_path) == [None]
    assert get_values(["x"], ["monday/x"], "scans", tmp_path) == [None]


def test_match_rejects_sibling_of_mirrored_directory():
    assert get_values(["x", "y"], ["monday/x", "tuesday/y"], "scans/tuesday") == [None, "tuesday/y"]


def test_match_selects_own_directory_among_same_names():
    references = ["x", "day1/x", "val/train/x", "train/val/x"]
    assert get_values(["x", "day1/x", "day2/x", "train/x", "val/x"], references) == [
        "x",
        "day1/x",
        None,
        "val/train/x",
        "train/val/x",
    ]


def test_match_uses_source_directory_name():
    assert get_values(["x", "monday/x", "tuesday/x"], ["x"], source="masks/monday") == [None, "x", None]


@pytest.mark.parametrize(
    ("targets", "references", "message"),
    [
        (["day1/x", "day2/x"], ["x"], "x matches both scans/day1/x.npy and scans/day2/x.npy"),
        (["x"], ["monday/x", "tuesday/x"], "Both monday/x and tuesday/x match scans/x.npy"),
        (["000000"], [("000001/000000", 1), ("000002/000005", 2)], "covers 2 BOP scenes"),
    ],
)
def test_match_reports_cause_of_ambiguity(targets, references, message):
    with pytest.raises(ScanmendError, match=message):
        get_values(targets, references)


def test_match_compares_linear_number_of_pairs(monkeypatch):
    rank_directories, calls = PathMatcher._rank_directories, []
    monkeypatch.setattr(
        path_matching.PathMatcher, "_rank_directories", lambda *args: calls.append(1) or rank_directories(*args)
    )
    names = [f"site{site}/day{day}/scan" for site in range(20) for day in range(20)]
    assert get_values(names, names) == names
    assert len(calls) <= 4 * len(names)
