"""Operators that are written in Python."""

import gc
import weakref

import numpy as np
import pytest

import feedmill
from feedmill import ops
from pictures import noise
from plain import contents, numbered, start

PICTURE = np.array(noise(6, 8))


def pictures(**settings):
    return np.concatenate([batch["image"].numpy() for batch in start(**settings)])


def darken(image):
    image //= 2
    return image


def speckle(image, rng):
    return rng.integers(0, 256, image.shape, np.uint8)


@pytest.mark.parametrize("device", ["cpu", "opencl:0"])
def test_a_function_runs_between_other_operators(device):
    steps = [
        ops.invert(),
        ops.python(darken),
        ops.python(lambda image: image[..., ::-1]),
        ops.vertical_flip(1),
    ]
    assert np.array_equal(
        pictures(source=[PICTURE], ops=steps, device=device)[0], (~PICTURE // 2)[::-1, :, ::-1]
    )


def test_functions_of_one_name_are_told_apart_also_within_other_operators():
    steps = [ops.sequence([ops.python(lambda image: image + 1), ops.python(lambda image: image * 3)])]
    assert np.array_equal(pictures(source=[PICTURE], ops=steps)[0], (PICTURE + 1) * 3)


def test_a_result_may_have_another_size():
    steps = [ops.python(lambda image: image[:2, :5], size=[2, 5])]
    assert np.array_equal(pictures(source=[PICTURE], ops=steps)[0], PICTURE[:2, :5])


def test_p_leaves_some_samples_as_they_are():
    results = pictures(source=[PICTURE] * 400, ops=[ops.python(darken, p=0.25)])
    assert 70 < sum(np.array_equal(result, PICTURE // 2) for result in results) < 130


def test_the_generator_differs_by_sample_and_epoch_and_repeats_with_the_seed():
    settings = {"source": [PICTURE] * 6, "ops": [ops.python(speckle)], "epochs": 2}
    first = pictures(**settings, seed=1)
    assert len({picture.tobytes() for picture in first}) == 12
    assert np.array_equal(first, pictures(**settings, seed=1, threads=3))
    assert not np.array_equal(first, pictures(**settings, seed=2))


def test_a_saved_state_resumes_with_the_same_draws():
    settings = {"source": numbered(12), "ops": [ops.python(speckle)]}
    pipeline = start(**settings)
    next(pipeline)
    assert contents(start(**settings, state=pipeline.state_dict())) == contents(pipeline)


def refuse_odd(image):
    if image[0, 0, 0] % 2:
        raise ValueError("an odd picture")
    return image


def test_an_exception_fails_its_sample():
    settings = {"source": numbered(4), "ops": [ops.python(refuse_odd)]}
    assert pictures(**settings, on_error="skip")[:, 0, 0, 0].tolist() == [0, 2]
    with pytest.raises(feedmill.SampleError, match=r"`refuse_odd`.*ValueError: an odd picture"):
        pictures(**settings)


def test_a_lack_of_memory_ends_the_stream_even_where_samples_are_skipped():
    def exhaust(image):
        raise MemoryError

    with pytest.raises(feedmill.UsageError, match="MemoryError"):
        pictures(source=numbered(4), ops=[ops.python(exhaust)], on_error="skip")


@pytest.mark.parametrize(
    ("function", "given"),
    [
        (lambda image: image / 255, r"float64 \[6, 8, 3\]"),
        (lambda image: image[1:], r"uint8 \[5, 8, 3\]"),
        (lambda image: {"image": image}, "a dict"),
        (lambda image: None, "a NoneType"),
    ],
)
def test_a_wrong_result_fails_its_sample_and_says_what_is_needed(function, given):
    with pytest.raises(feedmill.SampleError, match=rf"gave {given}, and must give uint8 \[6, 8, 3\]"):
        pictures(source=[PICTURE], ops=[ops.python(function)])


def test_what_is_no_function_is_refused():
    with pytest.raises(feedmill.SpecError, match="needs a function"):
        ops.python("darken")


def test_an_object_whose_method_its_own_pipeline_runs_is_collected():
    class Owner:
        def __init__(self):
            self.pipeline = start(source=[PICTURE], ops=[ops.python(self.change)])

        def change(self, image):
            return ~image

    owner = Owner()
    gc.collect()
    assert np.array_equal(next(owner.pipeline)["image"].numpy()[0], ~PICTURE)
    reference = weakref.ref(owner)
    del owner
    gc.collect()
    assert reference() is None


def test_python_exits_while_a_function_is_running(script):
    code = """
        import time, numpy, feedmill

        def slow(image):
            time.sleep(0.01)
            return image

        source = [numpy.zeros((2, 2, 3), "u1")] * 999
        pipeline = feedmill.Pipeline(source, ops=[feedmill.ops.python(slow)], batch_size=4, device="cpu")
        print(len(next(pipeline)))
    """
    assert script(code).strip() == "4"
