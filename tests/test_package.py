import shutil
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import scanmend

ROOT = Path(__file__).parents[1]
PACKAGES = ("app", "inference", "resources", "widgets")


def test_build_wheel_contains_every_module_and_resource(tmp_path):
    source = shutil.copytree(
        ROOT, tmp_path / "source", ignore=shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build")
    )
    build = "import sys, setuptools.build_meta as backend; backend.build_wheel(sys.argv[1])"
    subprocess.run([sys.executable, "-c", build, tmp_path], cwd=source, check=True, capture_output=True)
    files = [path for package in PACKAGES for path in (source / package).rglob("*") if path.is_file()]
    expected_paths = {f"scanmend/{path.relative_to(source).as_posix()}" for path in files}
    wheel = zipfile.ZipFile(next(tmp_path.glob("*.whl")))
    wheel_paths = {name for name in wheel.namelist() if "dist-info" not in name}
    assert wheel_paths == expected_paths | {"scanmend/__init__.py", "scanmend/main.py", "scanmend/py.typed"}


def test_getattr_resolves_every_public_name():
    assert [getattr(scanmend, name).__name__ for name in scanmend.__all__] == scanmend.__all__


def test_dir_lists_public_names():
    assert {"Project", "load_model", "read_scan", "__version__"} <= set(dir(scanmend))
    assert not {"os", "import_module", "Any"} & set(dir(scanmend))


def test_version_equals_project_version():
    assert scanmend.__version__ == tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]


def test_import_does_not_load_package_metadata():
    code = "import sys, scanmend; dir(scanmend); sys.exit('importlib.metadata' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
