from scenes import OUTLIER, create_mask, write_png


def test_import_stores_labels_in_external_directory(cli, scan_directory, tmp_path):
    write_png(tmp_path / "in/a.artefacts.png", create_mask(OUTLIER))
    cli("import", scan_directory, tmp_path / "in", "--project", tmp_path / "store")
    assert not (scan_directory / ".scanmend").exists()
    result = cli(
        "export", scan_directory, "--format", "png", "--out", tmp_path / "out", "--project", tmp_path / "store"
    )
    assert "Exported 1" in result.out
