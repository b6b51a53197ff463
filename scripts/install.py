"""Install the checkout into this interpreter's environment with uv: `install.py [EXTRA...]`.

`SCANMEND_TORCH` selects torch's build. "auto", the default, takes the one that suits the machine from PyTorch's index,
if that can be reached. "default" takes the one from pip's index. Any other value is a backend of uv, such as "cpu".
"""

import os
import re
import shutil
import ssl
import subprocess
import sys
import tempfile
import urllib.request
from collections.abc import Mapping, Sequence
from http.client import HTTPException
from pathlib import Path

from pip_settings import build_uv_environment, is_index_disabled, read_pip_options

ROOT = Path(__file__).resolve().parents[1]
TORCH_INDEX_URL = "https://download.pytorch.org/whl/cpu/torch/"
_PROBE_TIMEOUT_S = 5
_GPU_ONLY_PACKAGES = ("cuda-bindings", "nvidia-cusolver", "nvidia-nvtx")
"""The dependencies of torch's CUDA build that it loads only to use a GPU. It does not import without the others."""


def is_reachable(url: str, environment: Mapping[str, str]) -> bool:
    """Return whether `url` responds, with the proxy and the certificates of uv's `environment`."""
    context = ssl.create_default_context()
    proxies = {"https": proxy} if (proxy := environment.get("HTTPS_PROXY")) else None
    opener = urllib.request.build_opener(
        urllib.request.ProxyHandler(proxies), urllib.request.HTTPSHandler(context=context)
    )
    try:
        if certificate_path := environment.get("SSL_CERT_FILE"):
            context.load_verify_locations(certificate_path)
        opener.open(urllib.request.Request(url, method="HEAD"), timeout=_PROBE_TIMEOUT_S).close()
    except OSError, HTTPException:
        return False
    return True


def list_torch_backends(requested: str, environment: Mapping[str, str], *, can_use_index: bool) -> list[str | None]:
    """Return uv's torch backends to try, in order, for the `requested` build. None is the build on pip's index."""
    if requested == "auto":
        return ["auto", None] if can_use_index and is_reachable(TORCH_INDEX_URL, environment) else [None]
    return [None if requested == "default" else requested]


def has_nvidia_gpu() -> bool:
    """Return whether NVIDIA's driver is present, on the host or through a container or WSL."""
    return Path("/proc/driver/nvidia").exists() or shutil.which("nvidia-smi") is not None


def run_uv_install(arguments: Sequence[str], environment: Mapping[str, str], torch_backend: str | None) -> int:
    """Run `uv pip install` with `arguments` and the pinned versions, and return its exit status."""
    command = [sys.executable, "-m", "uv", "pip", "install", "--python", sys.executable, "-c", "constraints.txt"]
    with tempfile.TemporaryDirectory() as directory:
        if torch_backend:
            command += ["--torch-backend", torch_backend]
        elif not has_nvidia_gpu():
            excludes_path = Path(directory) / "excludes.txt"
            excludes_path.write_text("\n".join(_GPU_ONLY_PACKAGES))
            command += ["--excludes", excludes_path.as_uri()]  # uv splits a path at its spaces.
        return subprocess.run([*command, *arguments], cwd=ROOT, env=environment).returncode


def main(extras: Sequence[str]) -> int:
    """Install uv and then the checkout with `extras`, and return the exit status."""
    uv_requirement = re.findall(r"^uv==\S+", (ROOT / "constraints.txt").read_text(), re.MULTILINE)
    if exit_status := subprocess.run([sys.executable, "-m", "pip", "install", "--quiet", *uv_requirement]).returncode:
        return exit_status
    pip_options = read_pip_options()
    pip_variables = build_uv_environment(pip_options)
    # The user's own settings for uv take precedence. Otherwise pip's do, as its proxy does over HTTPS_PROXY.
    environment = os.environ | pip_variables | {key: value for key, value in os.environ.items() if key[:3] == "UV_"}
    can_use_index = not is_index_disabled(pip_options)
    arguments = ["--editable", f".[{','.join(extras)}]" if extras else ".", *([] if can_use_index else ["--no-index"])]
    requested_build = os.environ.get("SCANMEND_TORCH") or "auto"
    for backend in list_torch_backends(requested_build, environment, can_use_index=can_use_index):
        if exit_status:
            print("The installation from PyTorch's index failed. Trying torch's default build.", file=sys.stderr)
        if not (exit_status := run_uv_install(arguments, environment, backend)):
            break
    return exit_status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
