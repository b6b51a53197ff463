import numpy as np
from hypothesis import given
from hypothesis.extra.numpy import arrays
from hypothesis.strategies import sampled_from
from scenes import LEFT, OUTLIER, RIGHT, create_mask

from scanmend.app.core.layer_metadata import LayerMetadata
from scanmend.app.core.layer_types import ARTEFACTS, PARTS, POSES, VOXELS
from scanmend.app.review.conflict_regions import combine_versions, find_conflict_regions

DRAWN = LayerMetadata("drawn")
ID_IMAGES = arrays(np.uint16, (3, 5), elements=sampled_from([0, 1, 2, 3, 65535]))


def create_parts(text, classes, **fields):
    ids = np.array([[int(character) for character in text]], np.uint16)
    return ids, LayerMetadata("drawn", classes=dict(enumerate(classes, 1)), **fields)


def test_mask_regions_are_taken_separately():
    ours, theirs = (create_mask(LEFT, OUTLIER), DRAWN), (create_mask(RIGHT, OUTLIER), DRAWN)
    right, left = find_conflict_regions(ARTEFACTS, ours, theirs)
    np.testing.assert_equal(combine_versions(ours, theirs, [right])[0], create_mask(LEFT, RIGHT, OUTLIER))
    np.testing.assert_equal(combine_versions(ours, theirs, [left])[0], create_mask(OUTLIER))


def test_cloud_regions_follow_positions():
    points = np.array([[0, 0, 0], [5, 0, 0], [0, 0.01, 0]])
    regions = find_conflict_regions(
        ARTEFACTS, (np.zeros(3, np.uint8), DRAWN), (np.full(3, 255, np.uint8), DRAWN), points
    )
    assert [region.indices.tolist() for region in regions] == [[0, 2], [1]]


def test_part_regions_group_split_instances_and_skip_renumbered_ones():
    ours, theirs = create_parts("1111220330", "abc"), create_parts("2233110444", "bxyc")
    regions = find_conflict_regions(PARTS, ours, theirs)
    assert [(region.our_ids, region.their_ids) for region in regions] == [((1,), (2, 3)), ((3,), (4,))]
    assert [region.iou for region in regions] == [2 / 4, 2 / 3]
    values, metadata = combine_versions(ours, theirs, regions[:1])
    assert "".join(metadata.classes.get(value, "-") for value in values[0].tolist()) == "xxyybb-cc-"


def test_pose_regions_ignore_occlusion():
    ours = create_parts("1122", "ab", attributes={1: {"pose": [1], "visible": 1}, 2: {"pose": [2]}})
    theirs = create_parts("1222", "ab", attributes={1: {"pose": [1], "visible": 0.5}, 2: {"pose": [3]}})
    (region,) = find_conflict_regions(POSES, ours, theirs)
    assert combine_versions(ours, theirs, [region])[1].attributes == {1: {"pose": [1], "visible": 1}, 2: {"pose": [3]}}


def test_different_grids_are_one_region():
    ours, theirs = ((np.zeros((size,) * 3, np.uint8), DRAWN) for size in (2, 4))
    assert combine_versions(ours, theirs, find_conflict_regions(VOXELS, ours, theirs)) is theirs


@given(ID_IMAGES, ID_IMAGES)
def test_taking_all_regions_gives_their_instances(our_ids, their_ids):
    ours, theirs = (our_ids, DRAWN), (their_ids, DRAWN)
    values = combine_versions(ours, theirs, find_conflict_regions(PARTS, ours, theirs))[0]
    pairs = set(zip(values.ravel().tolist(), their_ids.ravel().tolist(), strict=True))
    assert len(pairs) == len(np.unique(values)) == len(np.unique(their_ids))
    assert all(left == right for left, right in pairs if {left, right} & {0, 65535})
