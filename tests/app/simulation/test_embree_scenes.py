import sys

import numpy as np
import pytest

from scanmend.app.simulation.embree_scenes import Open3DScene, create_embree_scene


@pytest.mark.parametrize("hides_embreex", [False, True])
def test_intersect_rays_returns_nearest_hit(monkeypatch, hides_embreex):
    if hides_embreex:
        monkeypatch.setitem(sys.modules, "embreex", None)
    scene = create_embree_scene()
    assert isinstance(scene, Open3DScene) or not hides_embreex
    for depth in (6, 4):
        scene.add_mesh(np.array([[0, 0, depth], [4, 0, depth], [0, 4, depth]], np.float32), np.array([[0, 1, 2]]))
    origins, directions = np.array([[[1, 2, 0], [-1, 2, 0]], [[0, 0, 2], [0, 0, 2]]], np.float32)

    hits = scene.intersect_rays(origins, directions)
    assert hits["geomID"].tolist() == [1, -1]
    assert hits["primID"].tolist() == [0, -1]
    assert [hits[name][0] for name in ("tfar", "u", "v")] == pytest.approx([2, 0.25, 0.5])
    assert hits["Ng"][0] / np.linalg.norm(hits["Ng"][0]) == pytest.approx([0, 0, 1])
    assert scene.compute_distances(origins, directions) == pytest.approx([2, 1e37])
    assert len(scene.intersect_rays(origins[:0], directions[:0])["tfar"]) == 0
