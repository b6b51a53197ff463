def test_evaluate_requires_approved_labels(cli, scan_directory):
    assert "approved" in cli("evaluate", scan_directory, "--task", "parts", "--model", "clustering", status=1).err
