import re
import subprocess
import sys

import pytest

import scanmend
from scanmend.app.cli import models

COMMAND_NAMES = (
    "open demo info predict label import export unpack merge split snapshot diff migrate evaluate audit compare "
    "inspect train learn onnx mesh cell models synth"
)


def test_help_lists_every_command(cli):
    command_section = cli("--help").out.partition("Commands:")[2]
    assert re.findall(r"^  (\w+)", command_section, re.MULTILINE) == COMMAND_NAMES.split()


def test_version_prints_package_version(cli):
    assert cli("--version").out == f"{scanmend.__version__}\n"


@pytest.mark.parametrize(
    ("arguments", "expected_text"),
    [
        (["predict", ".", "--task", "cats", "--out", "x"], "'cats'"),
        (["export", ".", "--format", "png"], "--out"),
        (["info", ".", "--intrinsics", "1,2,3"], "'1,2,3'"),
        (["info", ".", "--depth-scale", "0"], "0 is not"),
        (["synth", "bins", "--out", "x", "--parts", "few"], "'few'"),
    ],
)
def test_run_cli_usage_error_exits_with_2(cli, arguments, expected_text):
    stderr = cli(*arguments, status=2).err
    assert "Usage" in stderr
    assert expected_text in stderr


def test_run_cli_reports_internal_error_without_traceback(cli, monkeypatch):
    monkeypatch.setattr(models, "print_table", None)
    assert "internal error (TypeError" in cli("models", status=1).err
    monkeypatch.setenv("SCANMEND_TRACEBACK", "1")
    with pytest.raises(TypeError):
        cli("models")


@pytest.mark.parametrize(
    ("arguments", "forbidden_modules"),
    [
        (["info"], {"torch", "numba", "open3d", "PySide6", "vtkmodules"}),
        (["predict", "--task=artefacts", "--out=."], {"PySide6", "vtkmodules"}),
    ],
)
def test_run_cli_imports_only_required_libraries(scan_directory, tmp_path, arguments, forbidden_modules):
    code = """if True:
        import sys
        from scanmend.app.cli.program import run_cli
        assert not run_cli(sys.argv[1:], print)
        print(*sys.modules)
    """
    process = subprocess.run(
        [sys.executable, "-c", code, *arguments, scan_directory],
        capture_output=True,
        text=True,
        check=True,
        cwd=tmp_path,
    )
    assert not set(process.stdout.split()) & forbidden_modules
