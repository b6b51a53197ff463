import signal
import subprocess
import sys

import numpy as np
from scenes import OUTLIER, create_blocks_depth, create_mask, read_png, write_camera, write_png

BASELINE_OPTIONS = ["--task", "artefacts", "--model", "components"]


def test_predict_continues_after_truncated_file(cli, scan_directory, tmp_path):
    (scan_directory / "b.png").write_bytes((scan_directory / "b.png").read_bytes()[:200])
    write_png(scan_directory / "sub/d.png", create_blocks_depth())
    assert "b.png" in cli("predict", scan_directory, *BASELINE_OPTIONS, "--out", tmp_path / "out", status=1).err
    for name in ("a", "c", "sub/d"):
        np.testing.assert_array_equal(read_png(tmp_path / f"out/{name}.artefacts.png"), create_mask(OUTLIER))
    assert not (scan_directory / ".scanmend").exists()


def test_predict_rejects_model_of_other_task(cli, scan_directory, tmp_path):
    result = cli("predict", scan_directory, "--task", "parts", "--model", "radius", "--out", tmp_path, status=1)
    assert "finds artefacts, not parts" in result.err


def test_predict_watch_waits_for_complete_file(tmp_path):
    def restore_interrupt_handler():
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    watched_directory = tmp_path / "watched"
    write_camera(watched_directory)
    content = write_png(tmp_path / "complete.png", create_blocks_depth()).read_bytes()
    (watched_directory / "slow.png").write_bytes(content[:300])
    command = [sys.executable, "-m", "scanmend.main", "predict", watched_directory, *BASELINE_OPTIONS]
    command += ["--watch", "--out", tmp_path]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, preexec_fn=restore_interrupt_handler, **pipes) as process:
        try:
            assert "Watching" in process.stderr.readline()
            (watched_directory / "fast.png").write_bytes(content)
            assert process.stdout.readline() == "fast.png\n"
            (watched_directory / "slow.png").write_bytes(content)
            assert process.stdout.readline() == "slow.png\n"
        finally:
            process.send_signal(signal.SIGINT)
    np.testing.assert_array_equal(read_png(tmp_path / "slow.artefacts.png"), create_mask(OUTLIER))
