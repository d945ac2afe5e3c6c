"""What each kind of sink stores, on disk and on S3."""

import io
import itertools
import signal

import numpy as np
import pytest
from PIL import Image

from driver import (
    DEVICES,
    PIXELS,
    Batch,
    feedmill,
    files_in,
    finish,
    pipeline,
    report,
    rows,
    run,
    started,
    wait_for,
)
from pictures import encode, noise, save_all, scene, upright
from servers import Proxy, wait_until
from stored import pixels, samples_in, shard_samples

PNG = {"image": {"encode": "png"}}
KEYS = [f"{name}/{number}" for name in ("cat", "dog") for number in range(5)]
RESIZE = [{"op": "resize", "size": [48, 64]}]


def sink(kind, **keys):
    return {"kind": kind, "path": "out"} | keys


def contents(folder):
    return {
        str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("[!.]*") if path.is_file()
    }


@pytest.mark.parametrize("device", DEVICES)
def test_shards_hold_each_picture_with_its_label(pets, tmp_path, device):
    settings = {
        "sink": sink("tar", roll_bytes="12KiB"),
        "batch_size": 3,
        "last_batch": "pad",
        "device": device,
    }
    statistics = report("run", pipeline(tmp_path, pets, outputs=PNG, **settings))
    assert [path.name for path in files_in(tmp_path / "out")] == [
        f"shard-{number:06}.tar" for number in range(4)
    ]
    samples = samples_in(tmp_path / "out")
    assert [sample["__key__"] for sample in samples] == KEYS
    for sample in samples:
        assert sample.keys() == {"__key__", "png", "cls"}
        assert np.array_equal(pixels(sample["png"]), upright(pets / f"{sample['__key__']}.png"))
        assert int(sample["cls"]) == sample["__key__"].startswith("dog")
    assert statistics["sink"]["samples"] == 10


@pytest.mark.parametrize("simd", ["on", "off"])
@pytest.mark.parametrize(
    ("output", "mode", "quality"),
    [
        ({}, "RGB", 90),
        *(({"quality": quality}, "RGB", quality) for quality in (1, 49, 100)),
        ({"channels": "gray"}, "L", 90),
    ],
)
def test_jpegs_of_any_size_have_pillows_bytes(tmp_path, output, mode, quality, simd):
    sizes = [
        (1, 1),
        (16, 128),
        (17, 129),
        *np.random.default_rng(quality).integers(1, [50, 400], (40, 2)).tolist(),
    ]
    makers = itertools.cycle(
        [noise, scene, lambda *size: noise(*size).point(lambda level: 255 * (level > 127))]
    )
    pictures = {f"{seed}.png": next(makers)(*size, seed) for seed, size in enumerate(sizes)}
    path = pipeline(
        tmp_path,
        save_all(tmp_path / "in", pictures),
        [],
        {"image": output},
        sink=sink("images"),
        batch_size=4,
    )
    feedmill("run", path, env={"FEEDMILL_SIMD": simd})
    for key, picture in pictures.items():
        found = (tmp_path / "out" / key).with_suffix(".jpg").read_bytes()
        assert found == encode(picture.convert(mode), "JPEG", quality=quality), picture.size


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    "tensor", [{}, {"dtype": "f16", "layout": "nchw", "channels": "bgr", "memory": "device"}]
)
def test_a_jpeg_is_the_same_whatever_its_tensor(pets, tmp_path, device, tensor):
    ops = [{"op": "center_crop", "size": [20, 30]}]
    feedmill(
        "run",
        pipeline(tmp_path, pets, ops, {"image": tensor}, sink=sink("images"), batch_size=4, device=device),
    )
    expected = {
        f"{key}.jpg": encode(upright(pets / f"{key}.png").crop((1, 2, 31, 22)), "JPEG", quality=90)
        for key in KEYS
    }
    assert contents(tmp_path / "out") == expected


def test_further_outputs_are_further_members(pets, tmp_path):
    outputs = PNG | {"grey": {"encode": "png", "channels": "gray"}, "floats": {"dtype": "f32"}}
    feedmill("run", pipeline(tmp_path, pets, RESIZE, outputs, sink=sink("tar"), batch_size=4))
    for sample in samples_in(tmp_path / "out"):
        picture = Image.open(io.BytesIO(sample["png"]))
        assert np.array_equal(pixels(sample["grey.png"]), picture.convert("L"))
        assert np.allclose(
            np.load(io.BytesIO(sample["floats.npy"])), np.asarray(picture).transpose(2, 0, 1) / 255
        )


def test_tensor_shards_hold_the_rows_of_the_batch_files(pets, tmp_path):
    save_all(pets, {"cat/bad.png": b"none"})
    settings = {"batch_size": 2, "on_error": "skip"}
    expected = rows(run(pipeline(tmp_path, pets, **settings)))
    feedmill("run", pipeline(tmp_path, pets, sink=sink("safetensors", roll_bytes=9000), **settings))
    shards = [Batch.read(path) for path in files_in(tmp_path / "out")]
    assert [len(shard.keys) for shard in shards] == [4, 5, 1]
    assert list(shards[1].failures) == ["cat/bad.png"]
    np.testing.assert_equal(rows(shards), expected)


def test_no_sample_is_lost_to_its_name(tmp_path):
    names = [
        "a.png",
        "a.bmp",
        "a.b.png",
        "__a.png",
        "x" * 240 + ".png",
        "line\nbreak.png",
        "c" * 99 + "/a.png",
        "z.png",
    ]
    folder = save_all(tmp_path / "in", {name: noise(8, 8, seed) for seed, name in enumerate(names)})
    expected = sorted(noise(8, 8, seed).tobytes() for seed in range(len(names)))
    feedmill("run", pipeline(tmp_path, folder, outputs=PNG, sink=sink("tar"), batch_size=4))
    assert sorted(pixels(sample["png"]).tobytes() for sample in samples_in(tmp_path / "out")) == expected
    feedmill(
        "run", pipeline(tmp_path, folder, outputs=PNG, sink=sink("images")), "--out", tmp_path / "images"
    )
    found = contents(tmp_path / "images")
    assert sorted(pixels(file).tobytes() for file in found.values()) == expected
    assert {"a.png", "a.b.png"} <= found.keys()


@pytest.mark.parametrize("kind", ["tar", "safetensors", "images"])
def test_a_stopped_run_resumes_and_another_run_is_refused(pets, tmp_path, kind):
    keys = {} if kind == "images" else {"roll_bytes": 1}
    path = pipeline(
        tmp_path, pets, outputs=None if kind == "safetensors" else PNG, sink=sink(kind, **keys), batch_size=2
    )
    feedmill("run", path, "--out", tmp_path / "whole")
    feedmill("run", path, "--checkpoint", tmp_path / "state", "--max-batches", 2)
    feedmill("run", path, "--checkpoint", tmp_path / "state")
    assert contents(tmp_path / "out") == contents(tmp_path / "whole") != {}
    assert "another run" in feedmill("run", path, "--set", "batch_size=5", status=2).stderr
    assert contents(tmp_path / "out") == contents(tmp_path / "whole")


def test_a_resume_goes_on_counting_after_shards_that_were_moved_away(pets, tmp_path):
    path = pipeline(tmp_path, pets, sink=sink("tar", roll_bytes=1), batch_size=4)
    feedmill("run", path, "--checkpoint", tmp_path / "state", "--max-batches", 2)
    for shard in files_in(tmp_path / "out"):
        shard.unlink()
    feedmill("run", path, "--checkpoint", tmp_path / "state")
    assert [shard.name for shard in files_in(tmp_path / "out")] == ["shard-000002.tar"]


def test_overwriting_removes_no_picture(pets, tmp_path):
    path = pipeline(tmp_path, pets, sink=sink("images"))
    feedmill("run", path)
    before = contents(save_all(tmp_path / "out", {"mine/holiday.jpg": noise(8, 8)}))
    feedmill("run", path, "--overwrite")
    assert "remove them yourself" in feedmill("run", path, "--overwrite", "--batch-size", 5, status=2).stderr
    assert contents(tmp_path / "out") == before


def test_pictures_of_varying_sizes_can_be_previewed(pets, tmp_path):
    path = pipeline(tmp_path, save_all(pets, {"cat/wide.png": noise(10, 50)}), sink=sink("tar"), batch_size=8)
    assert "wrote 11 samples" in feedmill("preview", path, "--out", tmp_path / "sheet.png").stdout
    assert not (tmp_path / "out").exists()


def test_a_killed_run_leaves_no_half_shard_and_resumes_with_each_sample_once(tmp_path):
    folder = save_all(tmp_path / "in", {f"{number:03}.png": noise(64, 64, number) for number in range(400)})
    path = pipeline(tmp_path, folder, outputs=PNG, sink=sink("tar", roll_bytes="40KiB"), batch_size=2)
    for shard in (3, 20, 50):
        with started("run", path, "--checkpoint", tmp_path / "state") as process:
            wait_for(tmp_path / f"out/shard-{shard:06}.tar", process)
        assert all(shard_samples(file) for file in (tmp_path / "out").glob("[!.]*"))
    feedmill("run", path, "--checkpoint", tmp_path / "state")
    assert [sample["__key__"] for sample in samples_in(tmp_path / "out")] == [
        f"{number:03}" for number in range(400)
    ]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"sink": sink("tar"), "outputs": {"image": {"mean": 0.5}}}, "has no `mean`"),
        ({"sink": sink("tars")}, "did you mean `tar`"),
        ({"sink": {"kind": "tar"}}, "path"),
        ({"sink": sink("images", roll_bytes=1)}, "roll_bytes"),
        ({"sink": sink("tar", path="https://127.0.0.1/a")}, "s3://BUCKET"),
        ({"sink": sink("safetensors"), "outputs": PNG}, "remove `encode`"),
        ({"sink": sink("tar"), "outputs": {"image": {"encode": "jpeg", "quality": 101}}}, "quality"),
    ],
)
def test_a_wrong_sink_is_refused_before_anything_is_written(pets, tmp_path, settings, message):
    assert message in feedmill("run", pipeline(tmp_path, pets, **settings), status=2).stderr
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("kind", ["tar", "safetensors", "images"])
def test_a_bucket_gets_the_local_bytes_and_refuses_another_run(writable_s3, pets, tmp_path, kind):
    save_all(pets, {"cat/bad.png": b"none", "dog/a b+%é?.png": noise(24, 32)})
    outputs = {"image": PIXELS} if kind == "safetensors" else PNG
    path = pipeline(tmp_path, pets, outputs=outputs, sink=sink(kind), batch_size=4, on_error="skip")
    feedmill("run", path)
    flags = ["--out", f"s3://out/{kind}"]
    feedmill("run", path, *flags, env=writable_s3.env)
    assert (
        contents(writable_s3.download(f"out/{kind}", tmp_path / "copy")) == contents(tmp_path / "out") != {}
    )
    flags += ["--set", "batch_size=5"]
    assert "another run" in feedmill("run", path, *flags, env=writable_s3.env, status=2).stderr
    feedmill("run", path, *flags, "--overwrite", env=writable_s3.env, status=2 if kind == "images" else 0)


def test_a_bucket_that_cannot_be_written_to_is_named_without_the_keys(writable_s3, pets, tmp_path):
    writable_s3.add_bucket("closed")
    path = pipeline(tmp_path, pets, sink=sink("tar", path="s3://closed/a"))
    result = feedmill("run", path, env=writable_s3.env, status=1)
    assert "s3://closed/a" in result.stderr
    assert writable_s3.SECRET not in result.stderr


def test_an_outage_is_waited_for_and_a_stop_during_one_keeps_the_sources_files(writable_s3, pets, tmp_path):
    source = {"kind": "watch", "settle": "0s", "after": "delete"}
    path = pipeline(
        tmp_path,
        pets,
        outputs=PNG,
        source=source,
        sink=sink("tar", path="s3://out/outage", roll_after="10ms"),
    )
    with Proxy(writable_s3.ports["s3.port"]) as proxy:
        env = writable_s3.env_through(proxy)
        with started("run", path, "--drain", "0.1", env=env) as process:
            wait_until(lambda: not list(pets.glob("*/*")), "the files to be acknowledged")
            proxy.is_down = True
            save_all(pets, {"cat/late.png": noise(24, 32)})
            next(line for line in process.stderr if "waiting for the sink" in line)
            process.send_signal(signal.SIGTERM)
            assert "will come again" in finish(process).stderr
    assert [file.name for file in pets.glob("*/*")] == ["late.png"]
    assert (
        sorted(
            sample["__key__"] for sample in samples_in(writable_s3.download("out/outage", tmp_path / "copy"))
        )
        == KEYS
    )
