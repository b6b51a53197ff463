from pathlib import Path

import numpy as np
import trimesh

from scanmend.app.simulation.objects.stream import ObjectMix, ObjectStream, is_held_out


def test_object_stream_excludes_held_out_meshes(tmp_path):
    paths = [tmp_path / f"{index}.stl" for index in range(200)]
    held_out_paths = [path for path in paths if is_held_out(path)]
    assert 2 <= len(held_out_paths) <= 16
    training_path = next(path for path in paths if not is_held_out(path))
    trimesh.creation.box().export(training_path)  # sampling any other path fails, because it does not exist
    stream = ObjectStream(ObjectMix(shares={"custom": 1}, views=1), {"custom": (*held_out_paths, training_path)})
    rng = np.random.default_rng(0)
    assert all(stream(rng).occupancy.any() for _ in range(4))


def test_is_held_out_ignores_directory():
    assert all(is_held_out(Path(f"a/{index}.stl")) == is_held_out(Path(f"b/{index}.stl")) for index in range(100))
