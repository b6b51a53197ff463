import atexit
import os
import shutil
import subprocess
import sys
import tempfile

import pytest
from hypothesis import HealthCheck, settings
from scenes import write_block_scans

settings.register_profile(
    "quick", derandomize=True, max_examples=40, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")

# No test downloads a model, or finds one that the user has downloaded.
os.environ.update(HF_HUB_OFFLINE="1", HF_HUB_CACHE=os.devnull)
os.environ.pop("SCANMEND_SAM", None)

SUBGRAPH_CACHE_VARIABLE = "SCANMEND_TEST_SUBGRAPH_CACHE"


def pytest_configure(config):
    config.addinivalue_line("markers", "picking: maps mouse positions to data, so it is repeated on scaled displays")
    if SUBGRAPH_CACHE_VARIABLE not in os.environ:  # xdist workers and nested pytest runs inherit the variable
        directory = tempfile.TemporaryDirectory()
        os.environ[SUBGRAPH_CACHE_VARIABLE] = directory.name
        config.add_cleanup(directory.cleanup)


@pytest.fixture(scope="session", autouse=True)
def start_worker_display():
    """Start one X server per xdist worker, because windows on one display compete for the keyboard focus."""
    if "PYTEST_XDIST_WORKER" not in os.environ or not shutil.which("Xvfb"):
        return
    command = ["Xvfb", "-displayfd", "1", "-screen", "0", "2800x1700x24", "-nolisten", "tcp", "-noreset"]
    server = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)
    os.environ["DISPLAY"] = f":{server.stdout.readline().strip()}"
    atexit.register(server.terminate)  # not at teardown: Qt aborts the process if its display closes first


@pytest.fixture(scope="session")
def cache_directory(tmp_path_factory):
    """This process's user cache. All processes share the exported ONNX subgraphs, which take seconds to export."""
    directory = tmp_path_factory.mktemp("cache")
    if sys.platform == "linux":
        (directory / "scanmend").mkdir()
        (directory / "scanmend/steps").symlink_to(os.environ[SUBGRAPH_CACHE_VARIABLE])
    return directory


@pytest.fixture(autouse=True)
def isolate_user_directories(tmp_path_factory, monkeypatch, cache_directory):
    """Redirect the configuration, data and cache directories, so that no test touches the user's."""
    for name in ("XDG_CONFIG_HOME", "XDG_DATA_HOME"):
        monkeypatch.setenv(name, str(tmp_path_factory.mktemp("home")))
    monkeypatch.setenv("XDG_CACHE_HOME", str(cache_directory))


@pytest.fixture
def scan_directory(tmp_path):
    """Three scans of two blocks, in a directory whose name has spaces and non-ASCII characters."""
    return write_block_scans(tmp_path / "mes scans 扫描")


@pytest.fixture
def cli(capsys):
    """A function that runs the command line in this process, asserts its exit `status`, and returns its output."""
    from scanmend.app.cli.program import run_cli

    def run_command(*arguments, status=0):
        capsys.readouterr()
        exit_status = run_cli(
            [str(argument) if isinstance(argument, int | float) else os.fspath(argument) for argument in arguments],
            print,
        )
        output = capsys.readouterr()
        assert exit_status == status, output.err
        assert "Traceback" not in output.err
        return output

    return run_command


@pytest.fixture(scope="session")
def simulated_bin_directory(tmp_path_factory):
    """Four simulated bins with approved labels. The directory is shared, so a test must copy it before changing it."""
    from scanmend.app.simulation.config import SimulationConfig
    from scanmend.app.simulation.output import simulate_project

    directory = tmp_path_factory.mktemp("bins")
    simulation = SimulationConfig(
        "bin", 4, seed=12, sensor="industrial-binned", parts=(8, 14), artefacts=(0.02, 0.04), generic=True
    )
    assert simulate_project(simulation, directory).completed_count == 4
    return directory


@pytest.fixture
def rehearsal_cache():
    """Fill the rehearsal cache with copies of one small scan. Simulating the real content takes over a minute."""
    from scanmend.app.simulation.config import SimulationConfig
    from scanmend.app.simulation.output import format_scan_name, save_simulated_scan
    from scanmend.app.workflows.training.rehearsal import REHEARSAL_ITEM_COUNT, get_rehearsal_directory

    directory = get_rehearsal_directory()
    if not any(directory.glob("*.npy")):
        simulated = SimulationConfig(sensor="industrial-binned", parts=(3, 3), generic=True).simulate_scan(0)
        for index in range(REHEARSAL_ITEM_COUNT):
            save_simulated_scan(directory, format_scan_name(index), simulated)


@pytest.fixture
def create_driver(qtbot, qapp):
    """A function that opens a window on `paths` and returns its `Driver`. The windows close after the test."""
    from driver import Driver

    from scanmend.widgets.main_window.application import create_application

    create_application()
    drivers = []

    def open_window(*paths, **options):
        drivers.append(Driver(qtbot.waitUntil, *paths, **options))
        return drivers[-1]

    yield open_window
    for driver in drivers:
        driver.close()
