"""Every batch file opens with the `safetensors` package, and has each field's bytes."""

import io
import json
import tarfile

import pytest
from safetensors import safe_open

from driver import batches_in, feedmill, pipeline
from live import image


def run_with_fields(tmp_path, samples):
    """Makes one batch of samples with these fields, and gives its file."""
    with tarfile.open(tmp_path / "all.tar", "w") as archive:
        for number, fields in enumerate(samples):
            for extension, data in ({"png": image(number)} | fields).items():
                member = tarfile.TarInfo(f"{number}.{extension}")
                member.size = len(data)
                archive.addfile(member, io.BytesIO(data))
    source = {"kind": "tar", "fields": ["txt", "npy"]}
    path = pipeline(tmp_path, tmp_path / "all.tar", source=source, batch_size=len(samples))
    feedmill("run", path, "--out", tmp_path / "out")
    return tmp_path / "out/batch-000000.safetensors"


def test_text_stays_in_the_metadata_and_other_bytes_are_kept_exactly(tmp_path):
    samples = [
        {"txt": 'a "café"\n\\'.encode(), "npy": bytes(range(256))},
        {},
        {"txt": "café".encode("latin-1"), "npy": b""},
        {"npy": b"\x93NUMPY"},
    ]
    with safe_open(run_with_fields(tmp_path, samples), "numpy") as file:
        assert json.loads(file.metadata()["fields"])[0]["txt"] == 'a "café"\n\\'
    assert batches_in(tmp_path / "out")[0].fields == samples


@pytest.mark.parametrize(
    "field", [b"\0" * 5_000_000, b"\xff" * 12_000_000], ids=["text that grows when escaped", "bytes"]
)
def test_a_file_with_large_fields_opens(tmp_path, field):
    samples = [{"txt": b"%d" % number, "npy": field} for number in range(3)]
    run_with_fields(tmp_path, samples)
    [batch] = batches_in(tmp_path / "out")
    assert len(batch.keys) == 3
    is_same = batch.fields == samples
    assert is_same
