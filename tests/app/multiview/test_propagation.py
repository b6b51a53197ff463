from dataclasses import replace

import cv2
import numpy as np
from scenes import CAMERA, LEFT, RIGHT, SHAPE

from scanmend import Scan
from scanmend.app.core.layer_metadata import LayerMetadata
from scanmend.app.multiview.propagation import propagate_parts
from scanmend.inference.label_values import UNKNOWN_PART


def create_view(*blocks):
    """Return a scan from the origin of (window, height in metres) `blocks` on a floor at 1 m, and their ids from 1."""
    depth, ids = np.ones(SHAPE, np.float32), np.zeros(SHAPE, np.uint16)
    for part_id, (window, height) in enumerate(blocks, 1):
        depth[window], ids[window] = 1 - height, part_id
    return replace(Scan.from_depth(depth, CAMERA), pose=np.eye(4)), ids


def segment_scan(scan):
    return cv2.connectedComponents((scan.depth < 1).view(np.uint8))[1].astype(np.uint16)


def propagate_to_target(sources, target):
    """Propagate (scan, ids, classes) `sources` to the scan `target`."""
    layers = {index: (ids, LayerMetadata("drawn", classes=classes)) for index, (_, ids, classes) in enumerate(sources)}
    return propagate_parts([*(source[0] for source in sources), target], layers, segment_scan)[-1]


CLASSES = {1: "bolt", 2: "nut"}
SCAN, IDS = create_view((LEFT, 0.1), (RIGHT, 0.15))


def test_propagate_parts_static_scene_keeps_ids():
    ids, metadata = propagate_to_target([(SCAN, IDS, CLASSES)], replace(SCAN))
    np.testing.assert_array_equal(ids, IDS)
    assert (metadata.classes, metadata.status) == (CLASSES, "approved")


def test_propagate_parts_overlapping_replacement_is_unknown():
    window = np.s_[50:100, 10:50]
    ids, metadata = propagate_to_target([(SCAN, IDS, CLASSES)], create_view((window, 0.1), (RIGHT, 0.15))[0])
    assert (ids[window] == UNKNOWN_PART).all()
    assert (ids[RIGHT] == 2).all()
    assert (metadata.classes, metadata.status) == ({2: "nut"}, "draft")


def test_propagate_parts_larger_replacement_is_unknown():
    window = np.s_[15:90, 10:75]
    ids, metadata = propagate_to_target([(SCAN, IDS, CLASSES)], create_view((window, 0.1), (RIGHT, 0.15))[0])
    assert (ids[window] == UNKNOWN_PART).all()
    assert metadata.classes == {2: "nut"}


def test_propagate_parts_removed_thin_part_leaves_no_id_on_floor():
    source = create_view((LEFT, 0.004), (RIGHT, 0.15))
    ids, metadata = propagate_to_target([(*source, CLASSES)], create_view((RIGHT, 0.15))[0])
    assert not (ids == 1).any()
    assert (metadata.classes, metadata.status) == ({2: "nut"}, "draft")


def test_propagate_parts_unknown_region_stays_unknown():
    source_ids = np.where(IDS == 1, UNKNOWN_PART, IDS)
    np.testing.assert_array_equal(propagate_to_target([(SCAN, source_ids, {2: "nut"})], replace(SCAN))[0], source_ids)


def test_propagate_parts_merges_ids_of_two_sources():
    swapped = (replace(SCAN), np.choose(IDS, [0, 2, 1]).astype(np.uint16), {1: "nut", 2: "bolt"})
    ids, metadata = propagate_to_target([(SCAN, IDS, CLASSES), swapped], replace(SCAN))
    np.testing.assert_array_equal(ids, IDS)
    assert metadata.classes == CLASSES


def test_propagate_parts_sources_of_two_scenes_keep_their_classes():
    window = np.s_[40:80, 20:60]
    rearranged, rearranged_ids = create_view((window, 0.1))
    ids, metadata = propagate_to_target(
        [(SCAN, IDS, CLASSES), (rearranged, rearranged_ids, {1: "pin"})], replace(rearranged)
    )
    assert [metadata.classes[part_id] for part_id in np.unique(ids[window])] == ["pin"]
