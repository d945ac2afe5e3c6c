"""Noise and weather have the statistics that their descriptions promise."""

import math

import numpy as np
import pytest

from branches import crop, op, paint, run_chains
from driver import run
from pictures import flat, save_all

SIDE = 600


@pytest.fixture
def on_flat(tmp_path):
    """Gives an operator's picture of a flat level, for two files in two epochs."""
    images = save_all(tmp_path / "images", {f"{number}.png": flat(SIDE, SIDE) for number in range(2)})

    def pictures(level, *chain):
        results = run_chains(tmp_path, images, [[paint(level), *chain]], run, epochs=2)
        return np.array([picture for _, (picture,) in results], dtype=float)

    return pictures


def assert_share(hits, chance, independent=1):
    """`independent` is the share of the entries that are."""
    assert abs(hits.mean() - chance) <= 5 * (chance * (1 - chance) / hits.size / independent) ** 0.5


def assert_unrelated(first, second):
    assert abs(np.corrcoef(first.ravel(), second.ravel())[0, 1]) < 5 / first.size**0.5


@pytest.mark.parametrize(("mean", "sigma"), [(0, 0.1), (-0.1, 0.03), (0.05, 0.004)])
def test_gaussian_noise_is_normal(on_flat, mean, sigma):
    pictures = on_flat(128, op("gaussian_noise", mean=mean, sigma=sigma))
    shares = np.bincount(pictures.astype(int).ravel(), minlength=256).cumsum() / pictures.size
    normal = [
        math.erfc((128 + 255 * mean - level - 0.5) / (255 * sigma * 2**0.5)) / 2 for level in range(255)
    ]
    # The promised 0.3%, and three standard deviations of a measured share.
    assert np.abs(shares[:255] - normal).max() < 0.003 + 1.5 / pictures.size**0.5


@pytest.mark.parametrize("name", ["gaussian_noise", "salt_and_pepper"])
def test_noise_is_unrelated_between_pixels_samples_and_epochs(on_flat, name):
    pictures = on_flat(128, op(name))
    red = pictures[..., 0]
    for pair in [(red[:, 1:], red[:, :-1]), (red[..., 1:], red[..., :-1]), red[:2], red[::2]]:
        assert_unrelated(*pair)
    if name == "gaussian_noise":
        assert_unrelated(pictures[..., 1:], pictures[..., :-1])


@pytest.mark.parametrize("name", ["gaussian_noise", "salt_and_pepper", "rain", "snow"])
def test_a_pixels_noise_follows_from_its_position_and_not_the_size(on_flat, name):
    assert (on_flat(90, crop(0, 0, 77, 131), op(name)) == on_flat(90, op(name))[:, :77, :131]).all()


@pytest.mark.parametrize(("amount", "salt"), [(0.05, 0.5), (0.4, 0.1), (1, 1), (1, 0)])
def test_salt_and_pepper_come_with_their_chances(on_flat, amount, salt):
    pictures = on_flat(128, op("salt_and_pepper", amount=amount, salt=salt))
    assert (pictures == pictures[..., :1]).all()
    for level, chance in [(255, amount * salt), (0, amount * (1 - salt)), (128, 1 - amount)]:
        assert_share(pictures[..., 0] == level, chance)


def test_fog_drifts_smoothly_within_its_range_and_at_its_scale(on_flat):
    fine, coarse = (on_flat(0, op("fog", density=0.8, scale=scale, color=255)) / 255 for scale in (0.05, 0.4))
    assert 0.2 - 1 / 255 <= fine.min() < 0.3
    assert 0.7 < fine.max() <= 0.8 + 1 / 255
    for axis in (1, 2):
        assert np.abs(np.diff(coarse, axis=axis)).max() <= 3.1 / 255
        assert 4 < np.abs(np.diff(fine, axis=axis)).mean() / np.abs(np.diff(coarse, axis=axis)).mean() < 16


@pytest.mark.parametrize("slope", [0, 1, -1])
def test_rain_covers_its_share_with_streaks_of_its_length_and_angle(on_flat, slope):
    red = on_flat(0, op("rain", amount=0.1, length=9, angle=45 * slope, opacity=0.5, color=200))[..., 0]
    assert set(np.unique(red)) == {0, 100}
    assert_share(red > 0, 0.1, independent=1 / 9)
    assert_unrelated(red[:, ::9, 1:], red[:, ::9, :-1])
    # Straightened, each column has whole streaks between its first and last change.
    straight = np.stack([np.roll(red[0, y], -slope * y) for y in range(100)])[:, 100:-100]
    lengths = np.concatenate([np.diff(np.diff(column).nonzero()[0]) for column in straight.T])
    assert lengths.min() == 9
    assert (lengths % 9 == 0).all()


def test_snow_has_a_round_flake_in_its_share_of_the_squares(on_flat):
    red = on_flat(0, op("snow", amount=0.3, radius=10, opacity=0.8))[..., 0]
    squares = red.reshape(-1, SIDE // 40, 40, SIDE // 40, 40).swapaxes(2, 3).reshape(-1, 40, 40)
    assert_share(squares.any((1, 2)), 0.3)
    flakes = squares[squares.any((1, 2))]
    assert np.abs(flakes.max((1, 2)) - 0.8 * 255).max() < 6
    radii = ((flakes > 0).sum((1, 2)) / np.pi) ** 0.5
    assert np.allclose([radii.min(), radii.max()], [5, 10], atol=0.3)
    for axis in (1, 2):
        assert np.abs((flakes > 0).any(axis).sum(1) - 2 * radii).max() < 1.5


def test_pixel_jitter_takes_each_neighbour_equally_often(tmp_path):
    y, x = np.mgrid[:250, :250]
    ramps = flat(250, 250)
    ramps.frombytes(np.stack([x, y, x], -1).astype(np.uint8).tobytes())
    images = save_all(tmp_path / "images", {"ramps.png": ramps})
    [(_, [picture])] = run_chains(tmp_path, images, [[op("pixel_jitter", radius=2)]], run)
    steps = (picture[..., :2] - np.stack([x, y], -1))[2:-2, 2:-2]
    for step in np.ndindex(5, 5):
        assert_share((steps + 2 == step).all(-1), 1 / 25)


def test_random_erasing_can_paint_even_noise(on_flat):
    pictures = on_flat(128, op("random_erasing", value="random"))
    painted = pictures[(pictures != 128).any(-1)]
    for sixteenth in range(16):
        assert_share(painted // 16 == sixteenth, 1 / 16)
    assert_unrelated(painted[:, 1:], painted[:, :-1])
