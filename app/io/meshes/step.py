"""STEP (ISO 10303-21) parts and assemblies, which Open CASCADE tessellates in metres."""

import codecs
import hashlib
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

import platformdirs

from scanmend.app.core.errors import create_missing_extra_error
from scanmend.app.io.meshes.scene_graph import read_scene_graph
from scanmend.app.io.meshes.triangle_mesh import TriangleMesh
from scanmend.app.utils.atomic_write import write_bytes
from scanmend.app.utils.parallel import run_job

_CONVERSION_SCRIPT = "import sys, cascadio; cascadio.step_to_glb(*sys.argv[1:], tol_linear=0.02, tol_angular=0.5)"
"""The chord error is at most `tol_linear` millimetres, whatever the file's unit."""
_TIMEOUT_SECONDS = 600


def read_step(path: Path) -> TriangleMesh:
    """Tessellate all solids and shells of the STEP file at `path`. The result is cached on disk by content."""
    content = path.read_bytes().removeprefix(codecs.BOM_UTF8)
    digest = hashlib.sha256(_CONVERSION_SCRIPT.encode() + content).hexdigest()[:24]
    cache_path = platformdirs.user_cache_path("scanmend") / "step" / f"{digest}.glb"

    def parse_glb(glb: bytes) -> TriangleMesh:
        return read_scene_graph(glb, "glb", path, metres_per_unit=1.0)

    if mesh := run_job(lambda cached_path: parse_glb(cached_path.read_bytes()), cache_path).result:
        return mesh
    if not find_spec("cascadio"):
        raise create_missing_extra_error("step", f"Reading {path}")
    glb = _convert_to_glb(content)
    mesh = parse_glb(glb)
    run_job(lambda cached_path: write_bytes(cached_path, glb, sync=False), cache_path)  # a failed write is harmless
    return mesh


def _convert_to_glb(content: bytes) -> bytes:
    """Convert in a child process, since Open CASCADE prints to standard output and can crash on an invalid file."""
    with tempfile.TemporaryDirectory() as directory:
        step_path, glb_path = Path(directory, "part.step"), Path(directory, "part.glb")
        step_path.write_bytes(content)
        command = [sys.executable, "-P", "-c", _CONVERSION_SCRIPT, str(step_path), str(glb_path)]
        process = subprocess.run(command, capture_output=True, timeout=_TIMEOUT_SECONDS, check=False)
        if process.returncode or not glb_path.exists():
            raise ValueError(
                f"Open CASCADE found no solid or surface in this STEP file (exit status {process.returncode}). "
                "Export it again, or as STL"
            )
        return glb_path.read_bytes()
