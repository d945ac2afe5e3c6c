"""Variables in a pipeline file, and the secrets that they and the file may hold."""

import pytest

from driver import feedmill, pipeline, rows, run

SOURCE = 'version = 1\nbatch_size = 1\ndevice = "cpu"\n[outputs.image]\n[source]\n'


def toml(folder, source):
    (folder / "pipeline.toml").write_text(SOURCE + source)
    return folder / "pipeline.toml"


@pytest.mark.parametrize(
    "path",
    [
        "${FM_ROOT}/${FM_NAME}",
        "${FM_UNSET:-pets}",
        "${FM_EMPTY:-pe}ts",
        "pe${FM_EMPTY}${FM_UNSET:-}ts",
        "${file:secrets/name}",
        "${FM_NAME:-other}",
    ],
)
def test_variables_are_substituted_in_toml_and_json(tmp_path, pets, path):
    (tmp_path / "secrets").mkdir()
    (tmp_path / "secrets/name").write_bytes(b"pets\r\n")
    env = {"FM_ROOT": tmp_path, "FM_NAME": "pets", "FM_EMPTY": "", "FM_CLASS": "dog"}
    in_toml = toml(tmp_path, f'kind = "folder"\npath = "{path}"\nclasses = ["${{FM_CLASS}}", "cat"]')
    for file in in_toml, pipeline(tmp_path, path, source={"classes": ["${FM_CLASS}", "cat"]}):
        assert [int(row["label"]) for _, row in rows(run(file, env=env))] == [1] * 5 + [0] * 5


def test_an_escape_a_value_and_an_override_are_plain_text(tmp_path, pets):
    folder = pets.rename(tmp_path / "${FM_NAME}")
    env = {"FM_NAME": "other", "FM_HOLDER": "${FM_NAME}"}
    assert len(run(pipeline(tmp_path, "$${FM_NAME}"), env=env)) == 10
    assert len(run(pipeline(tmp_path, "${FM_HOLDER}"), env=env)) == 10
    assert len(run(pipeline(tmp_path, "none"), "--input", folder, env=env)) == 10
    assert len(run(pipeline(tmp_path, "none"), "--set", f"source.path={folder}", env=env)) == 10


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("${FM_UNSET}", "FM_UNSET is not set"),
        ("${FM_NAME", "has no `}`"),
        ("${}", "is no variable"),
        ("${FM_UNSET:-${FM_NAME}}", "is no variable"),
        ("${file:missing}", "cannot read missing"),
    ],
)
def test_a_variable_that_cannot_be_substituted_is_an_error_and_makes_no_folder(tmp_path, pets, text, cause):
    (pets / "cat/bad.png").write_bytes(b"no picture")
    path = pipeline(tmp_path, pets, on_error="skip", dead_letter=text)
    error = feedmill("run", path, status=2).stderr
    assert cause in error
    assert "`dead_letter`" in error
    assert {child.name for child in tmp_path.iterdir()} == {"pets", "pipeline.json"}


@pytest.mark.parametrize("url", ["s3://bucket/bad", "https://me:hunter2@127.0.0.1/bad", "gs://bucket/bad"])
def test_dead_letters_do_not_go_to_a_folder_named_like_a_url(tmp_path, pets, url):
    (pets / "cat/bad.png").write_bytes(b"no picture")
    error = feedmill("run", pipeline(tmp_path, pets, on_error="skip", dead_letter=url), status=2).stderr
    assert "`dead_letter`" in error
    assert "hunter2" not in error
    assert {child.name for child in tmp_path.iterdir()} == {"pets", "pipeline.json"}


@pytest.mark.parametrize(
    "source",
    [
        'kind = "stream"\nurll = "http://127.0.0.1/hunter2/video.mjpg"',
        'kind = "stream"\nurl = "http://127.0.0.1/hunter2/video.mjpg" oops',
        'kind = "stream"\nurl = [\n"http://127.0.0.1/hunter2" oops]',
        'kind = "nats"\nurll = "me:hunter2@127.0.0.1"',
        'kind = "nats"\nserver = "hunter2@127.0.0.1"',
        'kind = "nats"\nurl = "nats://me:a/b?hunter2#@127.0.0.1" oops',
        'kind = "nats"\npass = "hunter2"',
        'kind = "folder"\npath = "."\nshuffle = "${FM_SECRET}"',
        'kind = "${FM_SECRET}"',
    ],
)
def test_an_error_about_a_file_shows_no_secret(tmp_path, source):
    result = feedmill("check", toml(tmp_path, source), env={"FM_SECRET": "hunter2"}, status=2)
    assert "hunter2" not in result.stdout + result.stderr
