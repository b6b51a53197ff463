import os
import subprocess
import sys

# The order is that of a worker process, which first unpickles one of Scanmend's functions.
SCRIPT = """
import scanmend.app.utils.parallel
import huggingface_hub.constants, onnxruntime
onnxruntime.get_available_providers()
assert huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY
assert __import__("os").environ["ORT_DISABLE_TELEMETRY"] == "1"
"""


def test_import_disables_telemetry(tmp_path):
    environment = {key: value for key, value in os.environ.items() if "TELEMETRY" not in key and "XDG_" not in key}
    subprocess.run([sys.executable, "-P", "-c", SCRIPT], env=environment | {"HOME": str(tmp_path)}, check=True)
    assert list(tmp_path.rglob("*")) == []
