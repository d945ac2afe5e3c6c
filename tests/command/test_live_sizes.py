"""What arrives at a live source does not end the run."""

import numpy as np
import pytest

from driver import DEVICES, pipeline, rows
from live import Output
from pictures import noise, save_all


@pytest.mark.parametrize("device", DEVICES)
def test_a_burst_of_different_sizes_and_a_bad_file_all_leave(tmp_path, device):
    sizes = [(12, 18), (12, 18), (18, 12), (12, 12), (12, 12), (12, 30), (12, 18)]
    pictures = {f"{number}.png": noise(*size, number) for number, size in enumerate(sizes)}
    folder = save_all(tmp_path / "in", pictures | {"3-bad.png": b"no picture"})
    source = {"kind": "watch", "settle": "0s"}
    path = pipeline(
        tmp_path, folder, [{"op": "resize", "size": 12}], source=source, batch_size=8, device=device
    )
    with Output(tmp_path / "out").running(path) as output:
        output.wait_for(*pictures, "3-bad.png")
        output.stop()
    assert sorted(output.keys) == sorted(pictures)
    assert list(output.failures) == ["3-bad.png"]
    for key, row in rows(output.batches):
        assert np.array_equal(row["image"], pictures[key])
