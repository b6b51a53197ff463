from scanmend import load_model
from scanmend.app.workflows.training import rehearsal, training_set


def test_fine_tuning_includes_rehearsal_objects(cli, image_set_directory, monkeypatch):
    loaded_names, load_sample = [], training_set.TrainingItem.load_sample
    monkeypatch.setattr(rehearsal, "REHEARSAL_ITEM_COUNT", 2)
    monkeypatch.setattr(
        training_set.TrainingItem,
        "load_sample",
        lambda item, *arguments: loaded_names.append(item.item.name) or load_sample(item, *arguments),
    )
    cli("train", image_set_directory, "--task", "voxels", "--out", image_set_directory.parent / "m", "--minutes", 0.03)
    assert {name.split("-")[0] for name in loaded_names} == {"object", "shape"}
    assert load_model(image_set_directory.parent / "m").card.parent.startswith("voxels ")
