"""The stored keys of a label file are fixed, and are never defaulted."""

from dataclasses import MISSING, fields

import numpy as np
import pytest

from scanmend.app.core.fingerprint import Fingerprint
from scanmend.app.core.labels import Labels
from scanmend.app.core.layer_metadata import LayerMetadata
from scanmend.app.project.label_header import decode_header, encode_header
from scanmend.app.project.label_record import read_record
from scanmend.app.project.label_store import LabelStore
from scanmend.app.project.record_writer import add_labels

METADATA = LayerMetadata(
    "drawn",
    "skipped",
    model="model-id",
    classes={1: "nut"},
    boxes={2: (1, 2, 3, 4)},
    tiles={"0.png": (0, 0, 2, 2)},
    resolution=2,
    grid_bounds=(1, 2, 3, 4),
    source_hash="source-hash",
    attributes={1: {"lot": 7}},
    dependencies={"mesh:nut": "mesh-hash"},
    is_propagated=True,
    author="labeller",
    modified_at="2026-01-01T00:00:00.000+00:00",
    reviewer="reviewer",
    reviewed_at="2026-01-02T00:00:00.000+00:00",
)


@pytest.fixture
def record(tmp_path):
    labels = Labels((2, 2), Fingerprint("source-hash", 5, {"0.png": "image-hash"}, (9,)))
    labels.assign_layer("poses", np.ones((2, 2, 2)), METADATA, keep_approval=True)
    labels.commit_step()
    store = LabelStore.from_directory(tmp_path)
    add_labels(store, "a.png", labels)
    return read_record(store, "a.png")


def test_round_trip_covers_every_metadata_field(record):
    for field in fields(LayerMetadata):
        default = field.default if field.default_factory is MISSING else field.default_factory()
        assert getattr(METADATA, field.name) != default
    labels = record.read_labels()
    assert vars(labels.metadata["poses"]) == vars(labels.undo_stack[0].new_metadata) == vars(METADATA)
    assert labels.fingerprint.inodes == (9,)


def test_header_has_documented_keys(record):
    header = encode_header(record.label_files[0].header)
    assert (
        " ".join(sorted(header))
        == "layers pictures revision shape source source_hash source_inodes source_size spare_masks"
    )
    assert " ".join(sorted(header["layers"]["poses"])) == (
        "attributes author boxes cells classes dependencies made_for model modified origin place propagated reviewed "
        "reviewer status tiles"
    )


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda header: header["layers"]["poses"].pop("place"), "'place' is missing"),
        (lambda header: header["layers"]["poses"].update(bounds=1), "'bounds' is unknown"),
        (lambda header: header.pop("spare_masks"), "'spare_masks' is missing"),
        (lambda header: header.update(author="x"), "'author' is unknown"),
    ],
)
def test_decode_header_rejects_wrong_keys(record, edit, message):
    header = encode_header(record.label_files[0].header)
    edit(header)
    with pytest.raises(ValueError, match=message):
        decode_header(header)
