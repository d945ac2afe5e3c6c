"""Compares pictures with their references."""

import numpy as np

from driver import PIXELS, failures, pipeline, rows, run_everywhere
from pictures import is_device_jpeg, upright

LOCATED = {"image": PIXELS | {"transform": True}}


def assert_close(pairs, levels):
    """Checks every pixel of each (name, picture, reference), and names the worst ones."""
    misses, worst, count = [], 0, 0
    for name, picture, reference in pairs:
        picture, reference, count = np.asarray(picture), np.asarray(reference), count + 1
        if picture.shape != reference.shape:
            misses.append((np.inf, f"{name}: the shape is {picture.shape}, not {reference.shape}"))
            continue
        difference = np.abs(picture.astype(np.float32) - reference)
        at = tuple(int(index) for index in np.unravel_index(difference.argmax(), difference.shape))
        worst = max(worst, difference[at])
        if not difference[at] <= levels:
            misses.append((difference[at], f"{name}: {picture[at]} for {reference[at]} at {at}"))
    assert count > 0, "nothing was compared"
    lines = "\n".join(line for _, line in sorted(misses, reverse=True)[:30])
    assert not misses, f"{len(misses)} of {count} pictures are off by more than {levels}:\n{lines}"
    print(f"the worst pixel of {count} pictures is off by {worst}")


def source_box(row):
    """The left, top, right and bottom of the source that a row's `image` shows, by its transform."""
    height, width, _ = row["image"].shape
    corners = np.linalg.solve(row["image.transform"].astype(float), [[0, width], [0, height], [1, 1]])[:2]
    assert np.abs(corners - corners.round()).max() < 0.01, f"not on whole pixels: {corners}"
    return tuple(int(edge) for edge in np.sort(corners.round()).T.flat)


def assert_decoded(scratch, images, keys, levels, source=None, **settings):
    """Checks that on every route the files give Pillow's pixels: whole, or what `ops` crop from them."""
    path = pipeline(scratch, images, outputs=LOCATED, source=source, on_error="skip", **settings)
    batches = run_everywhere(path, is_for_device=lambda key: is_device_jpeg(images / key))
    assert failures(batches) == {}
    assert {key for key, _ in rows(batches)} == set(keys)

    def reference(key, row):
        whole = upright(images / key)
        return whole.crop(source_box(row)) if "ops" in settings else whole

    assert_close(((key, row["image"], reference(key, row)) for key, row in rows(batches)), levels)


def random_regions(longest):
    """Settings that cut regions of any size and place. One output only: several would share one decode."""
    side = {"uniform": [1, longest]}
    return {"ops": [{"op": "random_crop", "size": [side, side], "pad_if_needed": True}], "epochs": 2}


def batched_regions(height, width):
    """Settings that cut regions of one size, so that unlike files share a batch."""
    crop = {"op": "random_crop", "size": [height, width], "pad_if_needed": True}
    return {"ops": [crop], "epochs": 3, "batch_size": 37, "source": {"shuffle": True}}
