import copy

from scenes import OUTLIER, create_blocks_scan

from scanmend import load_model
from scanmend.app.models.network_model import write_model


def test_subgraph_cache_is_keyed_by_weights(tmp_path):
    model = load_model("artefacts")
    assert model.predict(create_blocks_scan()).values[OUTLIER].all()
    network = copy.deepcopy(model.network)
    for name, parameter in network.named_parameters():
        if name.endswith("bias") and len(parameter) <= 2:  # the output layers
            parameter.data -= 100
    write_model(tmp_path / "modified", model.card, network)
    assert not load_model(tmp_path / "modified").predict(create_blocks_scan()).values.any()
