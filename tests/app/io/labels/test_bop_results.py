import pytest

from scanmend import ScanmendError
from scanmend.app.io.labels.bop_results import is_results_file, read_results

HEADER = "scene_id,im_id,obj_id,score,R,t,time\n"
ROW = "2,7,5,0.25,0 -1 0 1 0 0 0 0 1,10.5 -20 700,-1\n"
VARIANTS = {
    "header": HEADER + ROW,
    "no header": ROW,
    "no header and a trailing separator": ROW.replace("\n", ",\n"),
    "title and empty rows": f"Results of run 3\n\n{HEADER}\n{ROW},,,,,,\n",
    "semicolons and decimal commas": (HEADER + ROW).replace(",", ";").replace(".", ","),
    "reordered columns": "im_id,scene_id,obj_id,score,t,R\n7,2,5,0.25,10.5 -20 700,0 -1 0 1 0 0 0 0 1\n",
    "repeated header": HEADER + ROW + HEADER,
}


@pytest.mark.parametrize("name", VARIANTS)
def test_read_results_accepts_variant(tmp_path, name):
    (path := tmp_path / "results.csv").write_text(VARIANTS[name])
    assert is_results_file(path)
    [estimate] = read_results(path)
    assert (estimate.scene_id, estimate.image_id, estimate.object_id, estimate.score) == (2, 7, 5, 0.25)
    assert estimate.rotation.tolist() == [[0, -1, 0], [1, 0, 0], [0, 0, 1]]
    assert estimate.translation_mm.tolist() == [10.5, -20, 700]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (ROW.replace("0.25", "nan"), "line 3: score is 'nan'"),
        (ROW.replace("2,7", "2,7.5"), "line 3: im_id is '7.5'"),
        (ROW.replace("2,7", "2,1.000"), "line 3: im_id is '1.000'"),
        (ROW.replace(" 700", ""), "line 3: t is '10.5 -20'"),
        (ROW.replace("0.25", "0,25"), "line 3: the row has 8 cells"),
    ],
)
def test_read_results_names_invalid_line(tmp_path, row, message):
    (path := tmp_path / "results.csv").write_text(HEADER + ROW + row)
    with pytest.raises(ScanmendError, match=message):
        read_results(path)


def test_is_results_file_rejects_point_cloud(tmp_path):
    (path := tmp_path / "cloud.csv").write_text(", ".join(map(str, range(16))) + "\n")
    assert not is_results_file(path)
