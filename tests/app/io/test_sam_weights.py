from pathlib import Path

import pytest

from scanmend.app.io import sam_weights


@pytest.fixture
def snapshots(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    return tmp_path / "models--facebook--sam2.1-hiera-tiny" / "snapshots"


def write_snapshot(directory):
    directory.mkdir(parents=True)
    for name in ("config.json", "model.safetensors"):
        (directory / name).touch()
    return directory


def test_find_sam_accepts_only_pinned_revision(snapshots):
    write_snapshot(snapshots / ("0" * 40))
    (snapshots.parent / "refs").mkdir()
    (snapshots.parent / "refs/main").write_text("0" * 40)
    assert sam_weights.find_sam() is None
    expected = write_snapshot(snapshots / sam_weights.HUB_REVISION)
    assert sam_weights.find_sam() == expected


def test_download_sam_pins_revision_and_sends_no_token(monkeypatch):
    requests = []

    def record_request(_repository, filename, **options):
        requests.append((filename, options["revision"], options["token"]))
        return f"snapshot/{filename}"

    monkeypatch.setattr("huggingface_hub.hf_hub_download", record_request)
    assert sam_weights.download_sam() == Path("snapshot")
    assert requests == [(name, sam_weights.HUB_REVISION, False) for name in ("config.json", "model.safetensors")]
