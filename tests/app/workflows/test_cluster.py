from distributed import LocalCluster
from scenes import OUTLIER, create_mask, write_labels

from scanmend.app.project.label_file import LabelFile


def read_content(path):
    """Return a comparable value for `path`. A label file also contains inode numbers, which differ."""
    return LabelFile.from_path(path).header if path.suffix == ".h5" else path.read_bytes()


def read_contents(directory):
    return {path.relative_to(directory): read_content(path) for path in directory.rglob("*.*") if path.is_file()}


def test_cluster_results_equal_local_results(cli, scan_directory, tmp_path):
    write_labels(scan_directory, "a", artefacts=create_mask(OUTLIER))
    (scan_directory / "broken.png").write_bytes(b"not an image")
    with LocalCluster(2, 1, host="127.0.0.1", dashboard_address=None, local_directory=str(tmp_path)) as cluster:
        scores = []
        for name, scheduler_options in (("local", ()), ("cluster", ("--scheduler", cluster.scheduler_address))):
            output = cli(
                "predict",
                scan_directory,
                "--task",
                "artefacts",
                "--out",
                tmp_path / name / "masks",
                *scheduler_options,
                status=1,
            )
            assert "broken.png" in output.err
            cli("synth", "shapes", "--count", 4, "--out", tmp_path / name / "shapes", *scheduler_options)
            scores.append(
                cli(
                    "evaluate",
                    scan_directory,
                    "--task",
                    "artefacts",
                    "--model",
                    "components",
                    "--json",
                    *scheduler_options,
                ).out
            )
        with cluster.get_client() as client:
            assert all(client.run(lambda dask_worker: dask_worker.state.executed_count).values())
    assert read_contents(tmp_path / "local") == read_contents(tmp_path / "cluster") != {}
    assert scores[0] == scores[1]
