import pytest
from directory_contents import read_visible_files

from scanmend.app.io import output_transaction
from scanmend.app.io.output_transaction import OutputTransaction


def write_files(directory, files):
    with OutputTransaction(directory, frozenset(), "test") as transaction:
        for name, content in files.items():
            transaction.write_file(name, content)
        return transaction.commit()


def test_commit_recovers_from_interrupted_commit(tmp_path, monkeypatch):
    def move_first_file_only(source, destination):
        if destination.name != "a":
            raise KeyboardInterrupt
        source.replace(destination)

    write_files(tmp_path, {"a": b"1", "b": b"1"})
    with monkeypatch.context() as patch:
        patch.setattr(output_transaction, "replace_file", move_first_file_only)
        with pytest.raises(KeyboardInterrupt):
            write_files(tmp_path, {"a": b"2", "b": b"2"})
    assert read_visible_files(tmp_path) == {"a": b"2", "b": b"1"}
    assert write_files(tmp_path, {"a": b"3"}) == 1
    assert read_visible_files(tmp_path) == {"a": b"3"}
