import csv
import json

from scenes import LEFT, OUTLIER, create_mask, write_labels


def test_audit_ranks_wrong_labels_and_escapes_author(cli, scan_directory, tmp_path, monkeypatch):
    monkeypatch.setenv("SCANMEND_AUTHOR", "=1+1")
    write_labels(scan_directory, "a", artefacts=create_mask(OUTLIER))
    write_labels(scan_directory, "b", artefacts=create_mask(OUTLIER, LEFT))
    write_labels(scan_directory, "c", status="draft", artefacts=create_mask(LEFT))
    options = "--task", "artefacts", "--model", "components", "--json", "--csv", tmp_path / "audit.csv"
    records = json.loads(cli("audit", scan_directory, *options).out)
    assert [(record["name"], record["kind"], record["author"]) for record in records] == [("b.png", "missed", "=1+1")]
    assert [row["author"] for row in csv.DictReader((tmp_path / "audit.csv").read_text().splitlines())] == ["'=1+1"]
