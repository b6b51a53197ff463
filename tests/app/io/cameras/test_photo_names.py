from pathlib import Path

import pytest

from scanmend.app.io.cameras.photo_names import match_photos

ROOT = Path("/nonexistent/object")


@pytest.mark.parametrize(
    ("names", "photos", "expected"),
    [
        (["C:\\old\\shots\\0.JPG"], ["0.png"], ["0.png"]),
        (["./images/0"], ["images_4/0.png"], ["images_4/0.png"]),
        (["left/0.png", "right/0.png"], ["right/0.png", "left/0.png"], ["left/0.png", "right/0.png"]),
        (["left/0.png", "right/0.png", "left/1.png"], ["right/0.png", "right/1.png"], [None, "right/0.png", None]),
        (
            ["./train/r_0", "./test/r_0", "./test/r_1"],
            ["train/r_0.png", "train/r_1.png"],
            ["train/r_0.png", None, None],
        ),
    ],
)
def test_match_photos_follows_directories(names, photos, expected):
    matches = match_photos(names, [ROOT / photo for photo in photos])
    assert [matches.get(name) for name in names] == [photo and ROOT / photo for photo in expected]


@pytest.mark.parametrize(
    ("names", "photos", "message"),
    [
        (["0.png"], ["left/0.png", "right/0.png"], "matches both"),
        (["left/0.png", "right/0.png"], ["0.png"], "Both left/0.png and right/0.png"),
        (["cam1/0.png"], ["cam2/0.png"], "belongs to another directory"),
    ],
)
def test_match_photos_rejects_uncertain_pairs(names, photos, message):
    with pytest.raises(ValueError, match=message):
        match_photos(names, [ROOT / photo for photo in photos])
