"""Parquet files that PyArrow and Hugging Face's library wrote: local, on S3 and on a mock of the hub."""

import json
import random
import urllib.parse

import datasets
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

import feedmill
from pictures import encode, save_all
from plain import assert_resumes, column, contents, numbered, read_rows, refusal, rows_of, start
from servers import Http, Mishap

CLASSES = ["zebra", "ant", "moth"]
COUNT = 30
FILES = [encode(Image.fromarray(image), "PNG") for image, _ in numbered(COUNT)]


def numbers(rows):
    return [int(row["image"][0, 0, 0]) for row in rows]


@pytest.fixture
def source(tmp_path):
    """Three files of 7, 11 and 12 rows, in row groups of 4."""
    label = datasets.ClassLabel(names=CLASSES)
    features = {
        "image": datasets.Image(),
        "label": label,
        "tags": datasets.List(label),
        "text": datasets.Value("string"),
    }
    rows = [
        {"image": {"bytes": file, "path": None}, "label": n % 3, "tags": list(range(n % 4)), "text": f"№ {n}"}
        for n, file in enumerate(FILES)
    ]
    for number, part in enumerate([rows[:7], rows[7:18], rows[18:]]):
        written = datasets.Dataset.from_list(part, datasets.Features(features))
        written.to_parquet(tmp_path / f"set/data/train-{number}.parquet", batch_size=4)
    return {"kind": "parquet", "path": tmp_path / "set/data"}


def test_hugging_faces_files_give_their_images_classes_and_columns(source):
    source |= {"fields": ["text"], "tensors": {"tags": {"from": "tags", "multi_hot": ","}}, "shuffle": True}
    with start(source=source | {"shuffle_buffer": 9}) as pipeline:
        assert pipeline.summary.classes == pipeline.summary.tensor_classes["tags"] == CLASSES
        rows = rows_of(pipeline)
    assert sorted(numbers(rows)) == list(range(COUNT)) != numbers(rows)
    for number, row in zip(numbers(rows), rows, strict=True):
        assert (row["label"], row["text"].decode()) == (number % 3, f"№ {number}")
        assert row["tags"].tolist() == [tag < number % 4 for tag in range(3)]
    assert rows[numbers(rows).index(12)]["key"] == "train-1.parquet:5"


@pytest.mark.parametrize("last_batch", ["keep", "drop", "pad"])
@pytest.mark.parametrize("shuffle", [False, True])
def test_ranks_share_the_rows_and_have_equal_steps(source, last_batch, shuffle):
    ranks = []
    for rank in range(4):
        with start(
            source=source, shuffle=shuffle, shard=(rank, 4), last_batch=last_batch, batch_size=7
        ) as pipeline:
            ranks.append(list(pipeline))
            assert len(ranks[-1]) == pipeline.summary.batches_per_epoch
    assert [len(batches) for batches in ranks] == {"keep": [2, 2, 1, 1], "drop": [1] * 4, "pad": [2] * 4}[
        last_batch
    ]
    seen = [number for batches in ranks for number in numbers(rows_of(batches))]
    assert len(set(seen)) == len(seen) == (28 if last_batch == "drop" else COUNT)
    assert shuffle or seen == sorted(seen)


def test_a_resume_is_exact_and_notices_other_files(source):
    settings = {"source": source | {"shuffle": True, "shuffle_buffer": 6}, "shard": (1, 2), "epochs": 2}
    settings["ops"] = [{"op": "brightness", "factor": {"uniform": [0.5, 2]}}]
    assert_resumes(**settings)
    with start(**settings) as pipeline:
        first, second = (numbers(rows_of([next(pipeline) for _ in range(4)])) for _ in range(2))
        state = pipeline.state_dict()
    assert first != second
    path = source["path"] / "train-1.parquet"
    pq.write_table(pq.read_table(path), path, row_group_size=3)
    assert "names_and_footers" in refusal(**settings, state=state)


@pytest.mark.parametrize(
    "options",
    [
        {"compression": "snappy", "data_page_version": "2.0", "use_dictionary": False},
        {"compression": "zstd", "data_page_version": "2.0"},
        {"compression": "gzip", "use_dictionary": False, "write_batch_size": 3, "data_page_size": 1},
        {"compression": "brotli", "use_compliant_nested_type": False},
        {"compression": "lz4", "write_page_checksum": True},
    ],
)
@pytest.mark.parametrize("limits", [{}, {"memory": "512MiB"}])
def test_plain_columns_of_every_type(tmp_path, options, limits):
    columns = {
        "Image": [file + random.Random(n).randbytes(40_000) for n, file in enumerate(FILES)],
        "class": [CLASSES[n % 3] for n in range(COUNT)],
        "fold": pa.array([n % 5 for n in range(COUNT)], pa.int8()),
        "half": np.arange(COUNT, dtype=np.float16) / 4,
        "big": pa.array([2**32 - 1 - n for n in range(COUNT)], pa.uint32()),
        "objects": [{"box": [[n, 1.5]] * (n % 3), "names": ["a b", "c"][: n % 3]} for n in range(COUNT)],
    }
    pq.write_table(pa.table(columns), tmp_path / "all.parquet", **options)
    tensors = {
        "half": "half",
        "big": {"from": "big", "dtype": "i64"},
        "box": {"from": "objects.box", "length": ["ragged", 2]},
        "names": {"from": "objects.names", "multi_hot": " "},
    }
    source = {
        "kind": "parquet",
        "path": tmp_path / "all.parquet",
        "tensors": tensors,
        "buffer_bytes": "300KiB",
    }
    rows = read_rows(source=source | {"where": {"fold": [0, 1, 3]}}, shuffle=True, limits=limits)
    assert sorted(numbers(rows)) == [n for n in range(COUNT) if n % 5 in (0, 1, 3)]
    for n, row in zip(numbers(rows), rows, strict=True):
        assert (sorted(CLASSES)[row["label"]], row["half"], row["big"]) == (
            CLASSES[n % 3],
            n / 4,
            2**32 - 1 - n,
        )
        assert row["box"][: row["box.length"]].tolist() == [[n, 1.5]] * (n % 3)
        assert row["names"].tolist() == [n % 3 > 0, n % 3 > 1]


def test_a_large_row_group_is_read_in_parts(tmp_path):
    rows = np.arange(5000)
    table = pa.table({"image": [FILES[row % COUNT] for row in rows], "row": rows, "third": rows % 3})
    pq.write_table(table, tmp_path / "a.parquet", data_page_size=1, use_dictionary=False)
    source = {"kind": "parquet", "path": tmp_path, "tensors": {"row": "row"}, "where": {"third": 1}}
    ranks = [read_rows(source=source, shuffle=True, shard=(rank, 3), batch_size=200) for rank in range(3)]
    assert sorted(row for rank in ranks for row in column(rank, "row")) == rows[1::3].tolist()
    assert all(numbers(rank) == [row % COUNT for row in column(rank, "row")] for rank in ranks)


def test_whole_numbers_are_labels_and_a_null_list_is_not_an_empty_one(tmp_path):
    tags = datasets.List(datasets.ClassLabel(names=["1", "2", "3"]))
    features = datasets.Features({"image": datasets.Image(), "tags": tags})
    rows = datasets.Dataset.from_dict({"image": FILES[:4], "tags": [[0], [1, 2], [], None]}, features)
    rows.to_parquet(tmp_path / "a.parquet")
    tensors = {"tags": {"from": "tags", "multi_hot": " "}}
    for source in (
        {"kind": "parquet", "path": tmp_path, "tensors": tensors},
        feedmill.Dataset(rows.take(3), tensors=tensors),
    ):
        assert column(read_rows(source=source, on_error="skip"), "tags") == [[1, 0, 0], [0, 1, 1], [0, 0, 0]]


def test_a_dictionary_that_claims_billions_of_values_fails_its_rows(tmp_path):
    pq.write_table(pa.table({"image": FILES[:4]}), tmp_path / "a.parquet", compression="none")
    whole = (tmp_path / "a.parquet").read_bytes()
    # In Thrift's compact form: the dictionary's header, its count of 4, and then a count of 2 ** 31 - 1.
    (tmp_path / "a.parquet").write_bytes(whole.replace(b"\x4c\x15\x08", b"\x4c\x15\xfe\xff\xff\xff\x0f", 1))
    assert "claims more values" in refusal(source={"kind": "parquet", "path": tmp_path})


def test_a_split_is_stratified(source):
    train, val = (
        read_rows(source=source, split={"part": part, "fraction": 0.2}) for part in ("train", "val")
    )
    assert sorted(numbers(train + val)) == list(range(COUNT))
    assert sorted(column(val, "label")) == [0, 0, 1, 1, 2, 2]


def test_paths_start_from_the_files_folder_and_a_row_without_an_image_fails(tmp_path):
    save_all(tmp_path, {"photos/a.png": FILES[4]})
    pq.write_table(pa.table({"path": ["photos/a.png", None, "gone.png"]}), tmp_path / "a.parquet")
    with start(source={"kind": "parquet", "path": tmp_path}, on_error="skip") as pipeline:
        [batch] = pipeline
    assert numbers(rows_of([batch])) == [4]
    assert [failure.key for failure in batch.failures] == ["a.parquet:1", "a.parquet:2"]
    assert "gone.png" in batch.failures[1].error


def test_labels_are_never_guessed_or_renamed(source, tmp_path):
    assert "`zebra` has the label 0" in refusal(source=source | {"classes": sorted(CLASSES)})
    pq.write_table(pa.table({"image": FILES[:2], "breed": ["pug", "Pug"]}), tmp_path / "a.parquet")
    plain = {"kind": "parquet", "path": tmp_path / "a.parquet"}
    assert "set `source.label` to one of `breed`" in refusal(source=plain)
    assert "`Pug` and `pug`" in refusal(source=plain | {"label": "breed"})
    assert "all zeros" in refusal(source=plain | {"label": False}, ops=[{"op": "mixup", "num_classes": 2}])


def test_a_bad_file_is_named(source):
    path = source["path"] / "train-1.parquet"
    whole = path.read_bytes()
    assert "`image.bytes`" in refusal(source=source | {"fields": ["caption"]})
    for contents_, cause in [
        (whole[:-100], "cut short"),
        (b"", "cut short"),
        (b"version https://git-lfs", "LFS"),
    ]:
        path.write_bytes(contents_)
        message = refusal(source=source)
        assert "train-1.parquet" in message
        assert cause in message
    path.write_bytes(whole[:4] + bytes(40) + whole[44:])
    assert "damaged in row group 0 of" in refusal(source=source)
    assert numbers(read_rows(source=source, on_error="skip")) == [*range(7), *range(11, COUNT)]


def test_damage_anywhere_ends_in_rows_or_an_error(source):
    path = source["path"] / "train-0.parquet"
    whole, draws = path.read_bytes(), random.Random(0)
    refused = 0
    for _ in range(60):
        damaged = bytearray(whole)
        for place in draws.sample(range(len(whole)), 3):
            damaged[place] = draws.randrange(256)
        path.write_bytes(damaged)
        try:
            with start(source=source | {"path": path}, on_error="skip") as pipeline:
                assert sum(len(batch) + len(batch.failures) for batch in pipeline) == 7
        except (feedmill.SourceError, feedmill.SpecError, feedmill.SampleError):
            refused += 1
    assert 0 < refused < 60


def test_files_on_s3_give_the_same(source, writable_s3, monkeypatch):
    for name, value in writable_s3.env.items():
        monkeypatch.setenv(name, value)
    url = writable_s3.upload(source["path"], "out/tables")
    with (
        start(source=source, shuffle=True) as local,
        start(source=source | {"path": url}, shuffle=True) as remote,
    ):
        assert contents(remote) == contents(local)


@pytest.fixture
def hub(source, monkeypatch, tmp_path):
    """A hub with the gated set `zoo/pets`. It lists one file on a page, and keeps them on another server."""
    files = sorted(source["path"].iterdir())

    def answer(request):
        if request.headers["Authorization"] != "Bearer hf_onlyfortests":
            return Mishap(401)
        if name := request.path.partition("datasets/zoo/pets/resolve/main/")[2]:
            return Mishap(302, headers={"Location": f"{store.url}/{name}"})
        if request.path not in ("api/datasets/zoo/pets/tree/main", "api/datasets/zoo/pets/tree/main/data"):
            return Mishap(404)
        page = int(urllib.parse.parse_qs(request.query).get("cursor", [0])[0])
        entry = {"type": "file", "path": f"data/{files[page].name}", "size": files[page].stat().st_size}
        link = {"Link": f'<{server.url}/{request.path}?recursive=true&cursor={page + 1}>; rel="next"'}
        return Mishap(200, body=json.dumps([entry]).encode(), headers=link if page < 2 else {})

    def cut_once(request):
        return Mishap(cut=50) if request.repeats == 1 else None

    with Http(source["path"].parent, cut_once) as store, Http(tmp_path, answer) as server:
        monkeypatch.setenv("HF_ENDPOINT", server.url)
        monkeypatch.setenv("HF_TOKEN_PATH", str(tmp_path / "token"))
        monkeypatch.delenv("HF_TOKEN", raising=False)
        yield store


def test_the_hub_gives_the_same_and_its_token_goes_nowhere_else(source, hub, tmp_path):
    assert "HF_TOKEN" in refusal(source=source | {"path": "hf://datasets/zoo/pets"})
    (tmp_path / "token").write_text("hf_onlyfortests\n")
    for path in ("", "@main/data/", "/data/train-*.parquet", "/data/train-{0..2}.parquet"):
        assert numbers(read_rows(source=source | {"path": f"hf://datasets/zoo/pets{path}"})) == list(
            range(COUNT)
        )
    assert not any(request.headers["Authorization"] for request in hub.requests)
    assert all(
        not request.headers["Range"].endswith("-") for request in hub.requests if request.method == "GET"
    )
    assert "hf://datasets/OWNER/NAME" in refusal(source=source | {"path": "hf://zoo/pets"})
