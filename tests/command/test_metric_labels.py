"""A pipeline's name reaches Prometheus as it was written."""

import pytest
from test_operation import serving, watching

from servers import wait_until


@pytest.mark.parametrize("name", ["\\\\server\\share\\", 'a\\"b', "a\\n\\\nb"])
def test_a_label_keeps_its_backslashes(pets, tmp_path, name):
    with serving(watching(tmp_path, pets, name=name)) as served:
        wait_until(lambda: any(served.samples()), "the metrics")
        assert {labels["pipeline"] for _, labels, _ in served.samples()} == {name}
