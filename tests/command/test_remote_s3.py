"""Folders and shards from a real S3 server give what the local files give."""

import contextlib
import signal

import pytest

from driver import failures, feedmill, finish, pipeline, run, started, wait_for
from pictures import encode, noise, save_all
from remote import assert_no_secret, contents, output, save_shards
from servers import HOST, S3, free_ports


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    server = S3(tmp_path_factory.mktemp("s3"))
    try:
        server.start()
        yield server
    finally:
        server.kill()


@pytest.fixture(scope="module")
def files(s3, tmp_path_factory):
    """What s3://data holds."""
    folder = tmp_path_factory.mktemp("files")
    keys = [f"{name}/{number}.png" for name in ("cat", "cat-like", "dog/deep") for number in range(4)]
    keys += ["top.png", "dog/a b%20#?+é.png", "dog/.hidden.png", ".git/0.png"]
    save_all(folder / "pets", {key: noise(24, 32, seed) for seed, key in enumerate(keys)})
    save_all(folder, {"pets/bee/notes.txt": b"no image", "pets-too/0.png": noise(24, 32)})
    save_all(folder, {"pets/list.txt": b"cat/0.png 0\ncat/none.png 1\n./dog/../top.png 2\n"})
    save_shards(folder / "shards", shards=3, samples=4)
    s3.upload(folder, "data")
    return folder


def described(folder, kind, path, settings=None, **keys):
    source = {"kind": kind, "shuffle": True} | keys
    return pipeline(
        folder,
        path,
        [{"op": "resize", "size": [24, 32]}],
        source=source,
        **{"batch_size": 4} | (settings or {}),
    )


@pytest.mark.parametrize(
    ("kind", "path"), [("folder", "pets"), ("folder", ""), ("tar", "shards"), ("tar", "shards/{0..2}.tar")]
)
def test_a_bucket_gives_the_local_bytes(s3, files, tmp_path, kind, path):
    remote = output(described(tmp_path, kind, f"s3://data/{path}"), env=s3.env)
    assert remote == output(described(tmp_path, kind, files / path))


def test_a_listing_may_have_several_pages(s3, tmp_path):
    dots = {f"{number % 3}/{number}.png": encode(noise(1, 1, number), "png") for number in range(1100)}
    folder, settings = save_all(tmp_path / "dots", dots), {"batch_size": 550}
    remote = output(described(tmp_path, "folder", s3.upload(folder, "many"), settings), env=s3.env)
    assert remote == output(described(tmp_path, "folder", folder, settings))


def test_a_restart_of_the_server_leaves_the_output_unchanged(s3, files, tmp_path):
    # Larger than what is read ahead, so that the restart falls within a download.
    save_shards(tmp_path / "large", shards=1, samples=40, padding=300_000)
    s3.upload(tmp_path / "large", "restart")
    places = {
        "folder": ("s3://data/pets", files / "pets"),
        "tar": ("s3://restart/0.tar", tmp_path / "large/0.tar"),
    }
    settings, processes = {"epochs": 12}, []
    with contextlib.ExitStack() as stack:
        for kind, (url, _) in places.items():
            path = described(tmp_path, kind, url, settings, shuffle=kind == "folder")
            processes.append(stack.enter_context(started("run", path, "--out", tmp_path / kind, env=s3.env)))
            wait_for(tmp_path / kind / "batch-000001.safetensors", processes[-1])
            # So that it cannot end before the server goes.
            processes[-1].send_signal(signal.SIGSTOP)
        s3.kill()
        for process in processes:
            process.send_signal(signal.SIGCONT)
        noticed = [any("trying again" in line for line in process.stderr) for process in processes]
        s3.start()
        assert all(noticed)
        for process in processes:
            finish(process)
    for kind, (_, local) in places.items():
        path = described(tmp_path, kind, local, settings, shuffle=kind == "folder")
        assert contents(tmp_path / kind) == output(path)


def test_a_missing_image_is_a_bad_sample(s3, files, tmp_path):
    path = described(tmp_path, "list", "s3://data/pets/list.txt", {"on_error": "skip"})
    failed = failures(run(path, env=s3.env))
    assert failed.keys() == {"cat/none.png"}
    assert "s3://data/pets/cat/none.png: there is no such object" in failed["cat/none.png"]


@pytest.mark.parametrize(
    ("kind", "url", "expected"),
    [
        ("tar", "s3://data/shards/7.tar", "s3://data/shards/7.tar: there is no such object"),
        ("folder", "s3://data/pet", "there are no images in the folder s3://data/pet"),
        ("list", "s3://nowhere/list.txt", "there is no such bucket"),
    ],
)
def test_what_is_missing_is_named(s3, files, tmp_path, kind, url, expected):
    path = described(tmp_path, kind, url, {"on_error": "skip"})
    assert expected in feedmill("run", path, env=s3.env, status=1).stderr


@pytest.mark.parametrize("wrong", ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"])
@pytest.mark.parametrize(("kind", "url"), [("folder", "s3://data/pets"), ("tar", "s3://data/shards/0.tar")])
def test_refused_credentials_are_named_and_not_shown(s3, files, tmp_path, kind, url, wrong):
    path, env = described(tmp_path, kind, url, {"on_error": "skip"}), s3.env | {wrong: "MISTAKEN"}
    stderr = assert_no_secret(path, [s3.KEY, s3.SECRET, "MISTAKEN"], env=env, status=1)
    assert "refused the credentials" in stderr
    assert wrong in stderr


def test_accepted_credentials_are_not_shown(s3, files, tmp_path):
    assert_no_secret(described(tmp_path, "folder", "s3://data/pets"), [s3.KEY, s3.SECRET], env=s3.env)


def test_the_file_can_name_the_server_and_ask_for_no_signature(s3, pets, tmp_path):
    remote = {"endpoint": s3.endpoint, "anonymous": True}
    env = s3.env | {"AWS_SECRET_ACCESS_KEY": "MISTAKEN", "AWS_ENDPOINT_URL_S3": f"{s3.endpoint}/elsewhere"}
    public = output(described(tmp_path, "folder", s3.upload(pets, "public"), remote=remote), env=env)
    assert public == output(described(tmp_path, "folder", pets))


@pytest.mark.parametrize(
    ("url", "endpoint", "status", "expected"),
    [
        ("s3://data", "http://{}", 1, "Connection refused"),
        ("s3://data", "{}", 2, "not a server's URL"),
        ("s3://data", "http://me:MISTAKEN@{}", 2, "with no credentials"),
        ("s3://KEY:MIS/MISTAKEN@data/pets", "http://{}", 2, "AWS_ACCESS_KEY_ID"),
    ],
)
def test_a_wrong_address_is_named(s3, tmp_path, url, endpoint, status, expected):
    remote = {"endpoint": endpoint.format(f"{HOST}:{free_ports(1)[0]}"), "retry_for": "200ms"}
    path = described(tmp_path, "folder", url, remote=remote)
    assert expected in assert_no_secret(path, ["MISTAKEN"], env=s3.env, status=status)
