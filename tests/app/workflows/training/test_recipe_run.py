import tarfile

import pytest
import torch
import trimesh

from scanmend import load_model
from scanmend.app.workflows.training.recipe_run import train_recipe
from scanmend.app.workflows.training.recipes import read_recipe

RECIPE = """
task = "voxels"
description = "A tiny network"
steps = 4
learning_rate = 0.01
batch_size = 2
reuse = 2
[architecture]
family = "3D-R2N2"
width = 0.04
feature_size = 16
rnn_hidden_size = 16
rnn_cell_num = 2
[data]
views = 2
"""


@pytest.fixture
def recipe(tmp_path):
    (tmp_path / "tiny.toml").write_text(RECIPE)
    return tmp_path / "tiny.toml"


def read_weights(directory):
    return (directory / "weights.safetensors").read_bytes()


def test_train_recipe_is_determined_by_seed_with_any_worker_count(cli, recipe, tmp_path):
    for name, arguments in (("a", ()), ("b", ("--workers", 1)), ("c", ("--seed", 1))):
        output = cli("train", "--recipe", recipe, "--out", tmp_path / name, "--workers", 0, *arguments)
        assert "step 4 of 4" in output.err and "steps a second" in output.err
    assert read_weights(tmp_path / "a") == read_weights(tmp_path / "b") != read_weights(tmp_path / "c")
    assert sorted(path.name for path in (tmp_path / "a").iterdir()) == ["card.json", "weights.safetensors"]


def test_train_recipe_credits_only_used_meshes_from_archive(cli, recipe, tmp_path):
    (meshes := tmp_path / "unpacked/meshes").mkdir(parents=True)
    for name in ("box.ply", "secret-box.ply"):
        trimesh.creation.box().export(meshes / name)
    (meshes / "CREDITS.tsv").write_text("file\tlicence\tauthor\nbox.ply\tCC0\tMaker\nsecret-box.ply\tBSD\tOther\n")
    with tarfile.open(tmp_path / "meshes.tar.xz", "w:xz") as archive:
        archive.add(meshes, "meshes")
    recipe.write_text('exclude = ["secret-*"]' + RECIPE + 'shares = {custom = 1}\n[meshes]\ncustom = "meshes"')
    assert "meshes.tar.xz" in cli("train", "--recipe", recipe, "--out", tmp_path / "m", status=1).err
    cli("train", "--recipe", recipe, "--out", tmp_path / "m", "--meshes", tmp_path / "meshes.tar.xz", "--workers", 0)
    card = load_model(tmp_path / "m").card
    assert card.credits == ["Meshes by Maker: CC0"]
    assert str(tmp_path) not in card.training["command"]


def test_train_recipe_resumes_only_with_same_settings(cli, recipe, tmp_path):
    output_directory = tmp_path / "m"
    [throughput] = train_recipe(
        read_recipe(recipe), recipe, [], output_directory, worker_count=0, should_stop=lambda: True
    )
    assert (throughput.step.index, throughput.is_finished) == (1, False)
    previous_weights = load_model(output_directory).network.state_dict()
    assert "unfinished" in cli("train", "--recipe", recipe, "--out", output_directory, "--seed", 5, status=1).err
    [throughput] = train_recipe(
        read_recipe(recipe), recipe, [], output_directory, worker_count=0, should_stop=lambda: True
    )
    assert throughput.step.index == 2
    torch.testing.assert_close(load_model(output_directory).network.state_dict(), previous_weights, atol=0.005, rtol=0)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("steps = 4", "steps = 0", "steps"),
        ("reuse", "re_use", "re_use"),
        ("views", "view", "view"),
        ("width", "wide", "wide"),
        ('"voxels"', '"voxel"', "no task"),
    ],
)
def test_train_recipe_names_invalid_key(cli, recipe, tmp_path, old, new, cause):
    recipe.write_text(RECIPE.replace(old, new))
    output = cli("train", "--recipe", recipe, "--out", tmp_path / "m", status=1).err
    assert cause in output and "internal" not in output
    assert not (tmp_path / "m").exists()
