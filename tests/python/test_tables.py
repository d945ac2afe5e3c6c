"""Lists as Kaggle gives them: templates, `where`, and columns of every type."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from pictures import save_all
from plain import assert_resumes, column, numbered, read_rows, refusal, start

TABLE = pd.DataFrame(
    {
        "id": range(8),
        "breed": ["pug", "collie", "pug", "beagle", "pug", "collie", "akita", "pug"],
        "fold": [0, 1, 2, 0, 1, 2, 3, 3],
        "is_clear": [True, False] * 4,
        "tags": ["sit grass", "run", "", "grass", "sit", "run grass", "snow", "sit"],
        "tokens": [[7] * number for number in range(8)],
        "caption": [f'dog, "№ {number}"\nline two' for number in range(8)],
        "stamp": [2**53 + number for number in range(8)],
    }
)
CLASSES = ["akita", "beagle", "collie", "pug"]
TAGS = ["grass", "run", "sit", "snow"]
TENSORS = {
    "tags": {"from": "tags", "multi_hot": " "},
    "tokens": {"from": "tokens", "length": "ragged", "dtype": "i64", "fill": -1},
    "stamp": {"from": "stamp", "dtype": "i64"},
    "clear": "is_clear",
}


@pytest.fixture
def source(tmp_path):
    save_all(tmp_path, {f"train/{n:03}.png": Image.fromarray(image) for image, n in numbered(8)})
    TABLE.to_csv(tmp_path / "train.csv", index=False)
    return {"kind": "list", "path": tmp_path / "train.csv", "image": "train/{id:03d}.png", "label": "breed"}


def assert_rows_are_whole(rows):
    for row in rows:
        wanted = TABLE.iloc[row["image"][0, 0, 0]]
        assert row["key"] == f"train/{wanted['id']:03}.png"
        assert CLASSES[row["label"]] == wanted["breed"]
        assert row["tags"].tolist() == [tag in wanted["tags"].split() for tag in TAGS]
        assert row["tokens"].tolist() == [*wanted["tokens"], *[-1] * (len(row["tokens"]) - wanted["id"])]
        assert (row["tokens.length"], row["stamp"], row["clear"]) == (
            wanted["id"],
            wanted["stamp"],
            wanted["is_clear"],
        )
        assert row["caption"].decode() == wanted["caption"]


@pytest.mark.parametrize("on_error", ["skip", "replace"])
def test_every_column_stays_with_its_row(source, tmp_path, on_error):
    (tmp_path / "train/005.png").write_bytes(b"broken")
    source |= {"tensors": TENSORS, "fields": ["caption"], "shuffle": True}
    rows = read_rows(source=source, on_error=on_error, batch_size=3, last_batch="pad", epochs=2)
    assert len({row["key"] for row in rows}) == 7
    assert_rows_are_whole(rows)


@pytest.mark.parametrize(
    "save",
    [
        lambda table: table.to_csv(sep=";", lineterminator="\r\n").encode("utf-8-sig"),
        lambda table: table.rename(columns=str.upper).to_csv(sep="\t", index=False).encode(),
        lambda table: ("Dogs of 2024\n\n" + table.to_csv(index=False) + ",,,\n\n").encode(),
        lambda table: table.astype({"fold": float}).to_csv(index=False, quoting=1).encode(),
    ],
)
def test_a_table_saved_in_another_way_gives_the_same(source, save):
    source["path"].write_bytes(save(TABLE))
    rows = read_rows(
        source=source | {"tensors": TENSORS, "fields": ["caption"], "where": {"fold": [0, 1, 3]}}
    )
    assert len(rows) == 6
    assert_rows_are_whole(rows)


def test_where_keeps_rows_and_all_parts_have_all_classes(source):
    source |= {"where": {"fold": [0, 1], "is_clear": True}, "tensors": {"tags": TENSORS["tags"]}}
    with start(source=source) as pipeline:
        assert pipeline.summary.classes == CLASSES
        assert pipeline.summary.tensor_classes == {"tags": TAGS}
    assert column(read_rows(source=source), "key") == ["train/000.png", "train/004.png"]
    assert_resumes(source=source | {"where": {"fold": [0, 1, 2]}, "shuffle": True}, batch_size=2, epochs=2)


def test_mixed_rows_blend_their_multi_hot_labels(source):
    source |= {"tensors": {"tags": TENSORS["tags"], "number": {"from": "id", "mix": "blend"}}}
    rows = read_rows(source=source, ops=[{"op": "mixup", "alpha": 5}], batch_size=2)
    hot = np.array([[tag in tags.split() for tag in TAGS] for tags in TABLE["tags"]], float)
    for own, row in enumerate(rows):
        share = abs(row["number"] - own)
        assert row["image"][0, 0, 0] == pytest.approx(row["number"], abs=0.5)
        np.testing.assert_allclose(row["tags"], (1 - share) * hot[own] + share * hot[own ^ 1], atol=1e-5)


def test_where_may_choose_by_the_label(source):
    rows = read_rows(source=source | {"where": {"breed": ["pug", "akita"]}, "classes": ["pug", "akita"]})
    assert column(rows, "label") == [0, 0, 0, 1, 0]
    source["path"].write_text("train/000.png,5\ntrain/001.png,6\n")
    assert column(read_rows(source={"kind": "list", "path": source["path"], "where": {"2": 6}}), "label") == [
        6
    ]


def test_a_list_of_bare_names_takes_a_template(source):
    source["path"].write_text("003\n001\n")
    rows = read_rows(source=source | {"image": "train/{1}.png", "label": False})
    assert [row["image"][0, 0, 0] for row in rows] == [3, 1]


@pytest.mark.parametrize(
    ("keys", "parts"),
    [
        ({"where": {"fold": [0, 4]}}, ["has `4` in the column `fold`", "`0`, `1`, `2`, `3`"]),
        ({"where": {"fold": 0, "breed": "collie"}}, ["meets all of `source.where`"]),
        ({"where": {"flod": 0}}, ["no column `flod`", "fold"]),
        ({"image": "train/{name}.png"}, ["no header with `name`"]),
        ({"image": "train/{id.png"}, ["source.image"]),
        ({"tensors": {"t": {"from": "tokens", "length": 2}}}, ["train.csv:2", "takes 2 number(s)"]),
        (
            {"tensors": {"t": {"from": "tags", "multi_hot": " ", "classes": ["sit"]}}},
            ["train.csv:2", "`grass`"],
        ),
    ],
)
def test_a_mistake_is_named(source, keys, parts):
    message = refusal(source=source | keys)
    assert all(part in message for part in parts), message


def test_a_quote_that_swallows_rows_is_found(source):
    source["path"].write_text('id,breed,caption\n0,pug,"open\n1,pug,b\n2,pug,c\n')
    assert "train.csv:2: a quote opens" in refusal(source=source | {"fields": ["caption"]})
