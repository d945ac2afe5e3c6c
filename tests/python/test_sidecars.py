"""Captions and numbers from the files beside images, and from the senders of live samples."""

import json

import numpy as np
import pytest
from PIL import Image

from pictures import save_all
from plain import column, numbered, read_rows, refusal, rows_of, start
from servers import Http


@pytest.fixture
def folder(tmp_path):
    files = {f"{number}.png": Image.fromarray(image) for image, number in numbered(4)}
    files |= {
        f"{number}.json": json.dumps({"score": number / 2, "ids": [1] * number}).encode()
        for number in range(4)
    }
    captions = {"0.txt": "\ufeffa cat\r\n".encode(), "1.TXT": b"a dog\n\n", "2.png.txt": "a café".encode()}
    return save_all(tmp_path / "set", files | captions)


def test_sidecars_give_captions_and_tensors(folder):
    tensors = {"score": "json:score", "ids": {"from": "json:ids", "length": "ragged"}}
    with start(source={"kind": "folder", "path": folder, "fields": ["txt"], "tensors": tensors}) as pipeline:
        assert "samples without a `.txt` file: 1, such as `3.png`" in pipeline.summary.notes
        rows = rows_of(pipeline)
    assert [row.get("txt") for row in rows] == [b"a cat", b"a dog", "a café".encode(), None]
    assert column(rows, "score") == [0, 0.5, 1, 1.5]
    assert column(rows, "ids") == np.tri(4, 3, -1).tolist()


def test_sidecars_come_from_a_server(folder):
    with Http(folder) as server:
        rows = read_rows(
            source={"kind": "folder", "path": server.url, "fields": ["txt"], "tensors": {"s": "json:score"}}
        )
    assert (rows[0]["txt"], column(rows, "s")) == (b"a cat", [0, 0.5, 1, 1.5])


def test_a_bad_sidecar_fails_its_sample_alone(folder):
    (folder / "0.txt").write_bytes("a cat".encode("utf-16"))
    (folder / "1.json").write_text("{")
    source = {"kind": "folder", "path": folder, "fields": ["txt"], "tensors": {"score": "json:score"}}
    with start(source=source, on_error="skip") as pipeline:
        [batch] = pipeline
    assert batch.keys == ["2.png", "3.png"]
    assert "`.txt` file: it is not text in UTF-8" in batch.failures[0].error
    assert "is not JSON" in batch.failures[1].error
    assert "no sample has a `.caption` file" in refusal(source=source | {"fields": ["caption"]})


def test_a_sender_gives_numbers():
    tensors = {
        "box": {"from": "box", "length": [2, 2]},
        "tags": {"from": "tags", "multi_hot": ",", "classes": ["a", "b"]},
    }
    with start(source={"kind": "push", "tensors": tensors}, batch_size=1) as pipeline:
        reply = pipeline.sender().request(numbered(1)[0][0], fields={"box": np.eye(2), "tags": "b"})
    assert (reply["box"].numpy().tolist(), reply["tags"].numpy().tolist()) == ([[[1, 0], [0, 1]]], [[0, 1]])
