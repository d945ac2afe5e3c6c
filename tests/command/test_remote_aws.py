"""What only AWS does, against a stand-in: odd keys, cold storage and regions."""

import numpy as np
import pytest

from aws import KEYS, PETS, bucket, environment, refusal, signed
from driver import failures, feedmill, rows, run
from pictures import encode, noise
from remote import described, save_shards
from servers import Mishap


def test_a_key_with_empty_names_is_read_as_itself(tmp_path):
    labels = {"cat//1.png": 1, "cat/1.png": 1, "/ant/0.png": 0, "dog/a\t&<b> +.png": 2}
    objects = {f"pets/{key}": encode(noise(4, 4, seed), "png") for seed, key in enumerate(labels)}
    objects |= {"pets/": b"", "pets/dog/folder.png/": b"", "pets/dog//notes.txt": b"text"}
    with bucket(objects) as server:
        path = described(tmp_path, "folder", "s3://data/pets")
        found = dict(rows(run(path, env=environment(server, **KEYS))))
    assert {key: row["label"] for key, row in found.items()} == labels
    for seed, key in enumerate(labels):
        assert np.array_equal(found[key]["image"], noise(4, 4, seed)), key


@pytest.mark.parametrize(
    ("kind", "url", "cold", "left"),
    [
        ("folder", "s3://data/pets", "pets/cat/1.png", 2),
        ("list", "s3://data/pets/list.txt", "pets/cat/0.png", 1),
        ("tar", "s3://data/shards", "shards/1.tar", 4),
    ],
)
def test_an_object_in_cold_storage_fails_alone(tmp_path, kind, url, cold, left):
    save_shards(tmp_path / "shards", shards=3, samples=2)
    objects = {f"shards/{path.name}": path.read_bytes() for path in (tmp_path / "shards").iterdir()}
    objects |= PETS | {"pets/list.txt": b"cat/0.png 0\ncat/1.png 0\n"}

    def freeze(request):
        return (request.method, request.path) == ("GET", f"data/{cold}") and refusal(
            403, "InvalidObjectState"
        )

    with bucket(objects, freeze) as server:
        batches = run(described(tmp_path, kind, url, {"on_error": "skip"}), env=environment(server, **KEYS))
    [failure] = failures(batches).values()
    assert f"s3://data/{cold}: it is in cold storage" in failure
    assert len(rows(batches)) == left


ELSEWHERE = {
    "301": refusal(301, "PermanentRedirect", headers={"x-amz-bucket-region": "eu-north-1"}),
    "400": refusal(400, "AuthorizationHeaderMalformed", "<Region>eu-north-1</Region>"),
}


@pytest.mark.parametrize("status", ELSEWHERE)
def test_a_bucket_is_followed_to_its_region(tmp_path, status):
    with bucket(PETS, lambda request: signed(request)[1] != "eu-north-1" and ELSEWHERE[status]) as server:
        env = environment(server, AWS_REGION="us-west-2", **KEYS)
        assert len(run(described(tmp_path, "folder", "s3://data/pets"), env=env)) == len(PETS)
    assert [signed(request)[1] for request in server.requests].count("us-west-2") == 1


def test_an_endpoint_that_does_not_serve_the_region_names_it(tmp_path):
    with bucket(PETS, lambda request: ELSEWHERE["301"]) as server:
        path = described(tmp_path, "folder", "s3://data/pets")
        stderr = feedmill("run", path, env=environment(server, **KEYS), status=1).stderr
    assert "the bucket is in the region eu-north-1" in stderr


def test_an_image_whose_etag_is_not_the_listed_one_is_a_bad_sample(tmp_path):
    def replace(request):
        new = Mishap(status=200, body=PETS["pets/cat/1.png"], headers={"ETag": '"2"'})
        return request.path == "data/pets/cat/1.png" and new

    with bucket(PETS, replace) as server:
        path = described(tmp_path, "folder", "s3://data/pets", {"on_error": "skip"})
        assert failures(run(path, env=environment(server, **KEYS))).keys() == {"cat/1.png"}
