"""The command's log and errors show no secret of its arguments, and keep names as text."""

import json
import re

import pytest

from driver import feedmill, pipeline
from pictures import save_all

# None of the calls below gets as far as a connection.
SECRET_URLS = [
    "rtsp://admin:hunter2@127.0.0.1/live",
    "rtsp://127.0.0.1/user=admin&password=hunter2",
    "nats://hunter2@127.0.0.1",
    "ftp://me:hunter2@127.0.0.1/photos",
    "ftp://127.0.0.1/photos?sig=hunter2",
]


@pytest.mark.parametrize("url", SECRET_URLS)
@pytest.mark.parametrize(
    "call",
    [
        "{url}",
        "check {url}",
        "check {path} {url}",
        "check {path} source.url={url}",
        "check {path} --url={url}",
        "check {path} --input {url}",
        "check {path} --input {url} --json-logs",
        "check {path} --set {url}",
        "check {path} --set source.path={url}",
        "check {path} --set source.kind={url}",
        "check {path} --set seed={url}",
        "check {path} --device {url}",
        "check {path} --threads {url}",
        "check {path} --on-error {url}",
        "ops {url}",
    ],
)
def test_a_misplaced_url_is_not_repeated(pets, tmp_path, call, url):
    words = [word.format(url=url, path=pipeline(tmp_path, pets)) for word in call.split()]
    result = feedmill(*words, status=(1, 2))
    assert "hunter2" not in result.stderr + result.stdout


@pytest.mark.parametrize(
    ("arguments", "shown"),
    [
        (["source.password=hunter2"], "'source.password=...'"),
        (["me:hunter2@host"], "unexpected argument"),
        (["hunter2@host:4222"], "unexpected argument"),
        (["--set", "source.token:hunter2"], "KEY=VALUE"),
        (["--set", "source.password=hunter2"], "password"),
        (["photos/2024"], "'photos/2024'"),
        (["--thread"], "'--threads'"),
    ],
)
def test_a_stray_argument_is_shown_up_to_where_a_secret_could_begin(pets, tmp_path, arguments, shown):
    error = feedmill("check", pipeline(tmp_path, pets), *arguments, status=2).stderr
    assert shown in error
    assert "hunter2" not in error


def assert_is_text(printed):
    assert not re.search("[\0-\t\v-\x1f\x7f-\x9f\u2028]", printed), printed
    assert not re.search(r"^\s*(ERROR )?forged", printed, re.MULTILINE), printed
    assert "forged" in printed


NAMES = ["a\nERROR forged", "a\n ERROR forged", "a\rforged", "\x1b[2J\x9b1mforged", "a\u2028forged"]


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("on_error", ["skip", "fail"])
def test_a_files_name_forges_no_line_of_the_log(pets, tmp_path, name, on_error):
    path = pipeline(tmp_path, save_all(pets, {f"cat/{name}.png": b"none"}), on_error=on_error)
    status = int(on_error == "fail")
    assert_is_text(feedmill("run", path, status=status).stderr)
    lines = feedmill("run", path, "--json-logs", status=status).stderr.split("\n")[:-1]
    assert any("forged" in json.loads(line)["message"] for line in lines)


@pytest.mark.parametrize("name", NAMES)
def test_a_folders_name_forges_no_line(pets, tmp_path, name):
    path = pipeline(tmp_path, pets.rename(tmp_path / name))
    assert_is_text(feedmill("check", path).stdout)
    assert_is_text(feedmill("check", path, "--input", f"{name}/missing", status=1).stderr)
    assert_is_text(feedmill("check", f"{name}.toml", status=2).stderr)
