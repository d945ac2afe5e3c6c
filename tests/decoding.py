"""Runs files through the command, for their own numbers or for the reason why they fail."""

import numpy as np

from driver import failures, pipeline, rows, run
from pictures import save_all

EVERY_BAND = {"channels": "all", "scaling": "none", "dtype": "f32", "layout": "nhwc"}


def decode_all(scratch, files, output=EVERY_BAND, ops=(), settings=None, env=None, **source):
    """The picture or the failure of each file. All are named as PNG, so only content tells the format."""
    folder = scratch / f"in-{len(list(scratch.glob('in-*')))}"
    save_all(folder, {f"{name}.png": bytes(file) for name, file in files.items()})
    outputs = output and {"image": output}
    batches = run(pipeline(scratch, folder, ops, outputs, source, on_error="skip", **settings or {}), env=env)
    pictures = {key.removesuffix(".png"): row["image"] for key, row in rows(batches)}
    return pictures, {key.removesuffix(".png"): error for key, error in failures(batches).items()}


def assert_decoded(scratch, cases, tolerance=0, **options):
    """Each case is a file, and the numbers that it must give. Reports the worst pixel of each that is off."""
    pictures, failed = decode_all(scratch, {name: file for name, (file, _) in cases.items()}, **options)
    assert failed == {}, failed
    wrong = {}
    for name, (_, expected) in cases.items():
        found, expected = pictures[name].astype(float), np.atleast_3d(expected).astype(float)
        if found.shape != expected.shape:
            wrong[name] = f"the shape is {found.shape}, and not {expected.shape}"
        elif not np.allclose(found, expected, rtol=0, atol=tolerance, equal_nan=True):
            worst = np.unravel_index(np.abs(found - expected).argmax(), found.shape)
            wrong[name] = f"at {tuple(map(int, worst))} is {found[worst]}, and not {expected[worst]}"
    assert wrong == {}, wrong


def assert_refused(scratch, cases, **options):
    """Each case is a file, and words that its failure must have."""
    _, failed = decode_all(scratch, {name: file for name, (file, _) in cases.items()}, **options)
    wrong = {
        name: failed.get(name) for name, (_, words) in cases.items() if words not in failed.get(name, "")
    }
    assert wrong == {}, wrong
