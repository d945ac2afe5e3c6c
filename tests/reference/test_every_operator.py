"""Runs the table in cases.py on every route."""

import functools
import json

import numpy as np
import pytest

from branches import HORIZONTAL_FLIP, as_branches
from cases import ALONE, CASES, MIXING, ON_CLIPS, ON_DEVICES, REFUSED
from compare import assert_close
from driver import ROUTES, feedmill, pipeline, report, rows, run, run_everywhere
from films import frames_pipeline, save_sequences
from pictures import noise, save_all, scene, upright
from references import Sample

SIZES = [(1, 1), (1, 9), (7, 1), (2, 2), (3, 3), (33, 47), (18, 301)]
NAMES = sorted({case.op["op"] for case in CASES})
CLIP_NAMES = sorted({case.op["op"] for case in ON_CLIPS})


def save_coco(folder):
    """Harsh PNGs and dull JPEGs, each with one object. Gives their folder and the source's settings."""
    files = {f"{size}.png": noise(*size) for size in SIZES}
    files |= {f"{size}.jpg": scene(*size).point(lambda level: 40 + level * 0.6) for size in SIZES}
    images, annotations = [], []
    for number, (key, image) in enumerate(files.items()):
        images.append({"id": number, "file_name": key, "width": image.width, "height": image.height})
        box = [image.width * 0.2, image.height * 0.1, image.width * 0.6, image.height * 0.7]
        right, bottom = image.width, image.height
        shape = {"bbox": box, "segmentation": [[0, 0, right, 0, right, bottom, 0, bottom]]}
        annotations.append({"id": number, "image_id": number, "category_id": 1, **shape})
    coco = {"images": images, "annotations": annotations, "categories": [{"id": 1, "name": "thing"}]}
    (folder / "coco.json").write_text(json.dumps(coco))
    return save_all(folder / "images", files), {"kind": "coco", "annotations": str(folder / "coco.json")}


def run_on_devices(path):
    on_devices = [(flags, env) for route, (flags, env) in ROUTES.items() if route.startswith("opencl")]
    return [batch for flags, env in on_devices for batch in run(path, *flags, env=env)]


def run_cases(scratch, cases, images, runner=run_everywhere, **settings):
    """Each case with each of its samples. All are branches of one pipeline."""
    chains = {"mirrored": [HORIZONTAL_FLIP]}
    for number, case in enumerate(cases):
        chains |= case.chains(f"case{number}")
    batches = runner(pipeline(scratch, images, *as_branches(chains, transform=True), **settings))
    assert len({key for key, _ in rows(batches)}) == len(list(images.rglob("*.*")))
    results = []
    for batch in batches:
        sources = [upright(images / key) for key in batch.keys]
        for at, (key, row) in enumerate(rows([batch])):
            for number, case in enumerate(cases):
                own = (row.get(f"case{number}{part}") for part in ("", ".transform", "_probe"))
                results.append(
                    (case, key, Sample(case.op, sources[at], *own, sources, at, row.get("label.soft")))
                )
    return results


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """Gives the results of the pipeline that has a case. Each runs when it is first needed."""
    scratch = tmp_path_factory.mktemp("operators")
    images, source = save_coco(scratch)
    # Four classes, and one batch for each size.
    files = {f"{size}/{row}.png": noise(*size, row) for size in SIZES for row in range(4)}
    listed = {"kind": "list", "path": str(scratch / "fours.txt"), "root": str(scratch / "fours")}
    files = {key.replace(" ", ""): image for key, image in files.items()}
    (scratch / "fours.txt").write_text("".join(f"{key} {at % 4}\n" for at, key in enumerate(files)))
    fours = save_all(scratch / "fours", files)

    @functools.cache
    def of(name):
        if mixing := [case for case in MIXING if case.op["op"] == name]:
            return run_cases(scratch, mixing, fours, source=listed, batch_size=4, epochs=2)
        if name == "kernel":
            return run_cases(scratch, ON_DEVICES, images, run_on_devices)
        return run_cases(scratch, ALONE, images, source=source) if name is None else of(None)

    return of


def test_every_operator_has_a_case():
    assert {operator["name"] for operator in report("ops")} == {*NAMES, *CLIP_NAMES, REFUSED["op"]}


@pytest.mark.parametrize("name", NAMES)
def test_an_operator_gives_its_reference_and_the_same_bytes_on_every_route(results, name):
    own = [result for result in results(name) if result[0].op["op"] == name]
    for bound in sorted({case.levels for case in CASES if case.op["op"] == name}):
        pairs = (
            (f"{key} {case.op}", sample.picture, case.expected(sample))
            for case, key, sample in own
            if case.levels == bound
        )
        assert_close(pairs, bound)


@pytest.mark.parametrize("name", CLIP_NAMES)
def test_an_operator_on_clips_gives_its_orders_and_the_same_bytes_on_every_route(tmp_path, name):
    cases = {f"case{number}": case for number, case in enumerate(ON_CLIPS) if case.op["op"] == name}
    folder = save_sequences(tmp_path / "frames", {"clip": 3})
    clip = np.array([upright(folder / f"clip/{number}.png") for number in (1, 2, 3)])
    ops, outputs = as_branches({output: [case.op] for output, case in cases.items()})
    source = {"sequence_length": 3, "clips": 100}
    [batch] = run_everywhere(frames_pipeline(tmp_path, folder, ops, outputs, source, batch_size=100))
    for output, case in cases.items():
        orders = batch.tensors[f"{output}.frame"]
        assert {tuple(order) for order in orders.tolist()} == case.orders, case.op
        assert np.array_equal(batch.tensors[output], clip[orders]), case.op


def test_the_command_refuses_a_rust_operator(tmp_path, pets):
    assert "Spec::operator" in feedmill("run", pipeline(tmp_path, pets, [REFUSED]), status=2).stderr
