import torch

from scanmend import load_model
from scanmend.app.workflows.training.recipe_run import train_recipe
from scanmend.app.workflows.training.recipes import find_recipe, read_recipe


def test_train_recipe_keeps_coarse_stage_and_reinitialises_refinement(tmp_path):
    path = find_recipe("artefacts")
    recipe = read_recipe(path).model_copy(update={"steps": 1, "batch_size": 1, "meshes": {}, "data": {"fringe": 1}})
    list(train_recipe(recipe, path, [], tmp_path / "model", worker_count=0))
    trained, bundled = (load_model(name).network.state_dict() for name in (tmp_path / "model", "artefacts"))
    assert trained.keys() == bundled.keys()
    for name in trained:
        assert torch.equal(trained[name], bundled[name]) != name.startswith("refiner."), name
