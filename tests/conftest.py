"""Fixtures that the tests of pixels and of the command share."""

import os
from pathlib import Path

import pytest

# Keeps these libraries from asking their servers for anything.
os.environ.update(
    NO_ALBUMENTATIONS_UPDATE="1", HF_HUB_OFFLINE="1", HF_HUB_DISABLE_TELEMETRY="1", USE_HUB_KERNELS="NO"
)

pytest.register_assert_rewrite("driver", "compare")

from pictures import noise, save_all  # noqa: E402
from servers import S3  # noqa: E402


@pytest.fixture(scope="session", autouse=True)
def _own_program_cache(tmp_path_factory):
    """Keeps the user's cache out of the results, and the tests' programs out of the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FEEDMILL_CACHE_DIR", str(tmp_path_factory.mktemp("programs")))
        yield


@pytest.fixture(scope="session")
def data():
    """The folder of real files."""
    if not os.environ.get("FEEDMILL_TEST_DATA"):
        pytest.skip("needs real files: FEEDMILL_TEST_DATA does not name a folder")
    return Path(os.environ["FEEDMILL_TEST_DATA"]).resolve()


@pytest.fixture
def pets(tmp_path):
    """Ten small pictures in two classes: cat/0.png to cat/4.png, and dog/0.png to dog/4.png."""
    keys = [f"{name}/{number}.png" for name in ("cat", "dog") for number in range(5)]
    return save_all(tmp_path / "pets", {key: noise(24, 32, seed) for seed, key in enumerate(keys)})


@pytest.fixture(scope="module")
def writable_s3(tmp_path_factory):
    """A server with the bucket `out`."""
    server = S3(tmp_path_factory.mktemp("s3"))
    try:
        server.start()
        server.add_bucket("out")
        yield server
    finally:
        server.kill()
