"""Time `parts-colour`, and the first click with SAM, on real 640 x 480 scans: `sam DATA [parts] [first_mask]`."""

import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

from scanmend import load_model
from scanmend.app.io.sam_weights import load_sam
from scanmend.benchmarks.real_data import read_bop_scans
from scanmend.benchmarks.sections import select_sections
from scanmend.benchmarks.tables import print_header, print_row

_SET_NAMES = ("ycbv", "morobot", "sygrid")
_FIRST_MASK_SCRIPT = """
import sys, time
from scanmend import Segmenter, read_scan
scan = read_scan(sys.argv[1])
Segmenter(scan, use_picture=False)
start = time.perf_counter()
Segmenter(scan).mask([(320, 240)])
print(time.perf_counter() - start)
"""
"""Loads the part model first, as the window has by the time that the Click tool is chosen."""


def benchmark_parts(data_directory: Path) -> None:
    """Print the seconds that `parts-colour` takes for a scan, with SAM loaded and nothing cached."""
    model = load_model("parts-colour")
    print_header("Set", "parts-colour, mean s", "Slowest scan, s")
    for name in _SET_NAMES:
        scans = [scan for scan, _ in read_bop_scans(data_directory, name)]
        model.predict(replace(scans[0]))  # a copy, because results are cached for each scan object
        durations = []
        for scan in scans:
            start = time.perf_counter()
            model.predict(scan)
            durations.append(time.perf_counter() - start)
        print_row(name, sum(durations) / len(durations), max(durations))


def benchmark_first_mask(data_directory: Path) -> None:
    """Print the seconds from the first use of SAM in a new process to the first mask."""
    load_sam()  # downloads the weights, which is not timed
    print_header("Set", "To the first mask, s")
    for name in _SET_NAMES:
        path = min((data_directory / "bop" / name).glob("test/*/depth/*.png"))
        print_row(name, float(subprocess.check_output([sys.executable, "-P", "-c", _FIRST_MASK_SCRIPT, path])))


if __name__ == "__main__":
    for run_section in select_sections({"parts": benchmark_parts, "first_mask": benchmark_first_mask}, sys.argv[2:]):
        run_section(Path(sys.argv[1]))
