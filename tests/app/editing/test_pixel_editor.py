import numpy as np
from scenes import LEFT, RIGHT, SHAPE, create_mask

from scanmend.app.core.labels import Labels
from scanmend.app.core.prediction import MaskPrediction
from scanmend.app.editing.mask_editor import MaskEditor


def test_accept_prediction_copies_only_region():
    labels, prediction = Labels(SHAPE), MaskPrediction(create_mask(LEFT, RIGHT, value=1, dtype=np.float32), 0.5)
    editor = MaskEditor(labels, "artefacts", prediction, editable_mask=np.ones(SHAPE, bool))
    editor.accept_prediction(np.flatnonzero(create_mask(np.s_[:, :80])))
    np.testing.assert_array_equal(labels.get("artefacts"), create_mask(LEFT))
