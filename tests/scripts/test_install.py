import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler


def test_list_torch_backends_uses_index_only_if_reachable(import_script, monkeypatch, tmp_path):
    install = import_script("install")
    list_backends = partial(install.list_torch_backends, environment={}, can_use_index=True)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setattr(install, "TORCH_INDEX_URL", f"http://127.0.0.1:{server.server_port}/torch/")
        assert list_backends("auto") == [None]
        (tmp_path / "torch").mkdir()
        assert list_backends("auto") == ["auto", None]
        assert list_backends("auto", can_use_index=False) == [None]
        assert list_backends("default") == [None]
        assert list_backends("cu130") == ["cu130"]
        server.shutdown()
    assert list_backends("auto") == [None]
