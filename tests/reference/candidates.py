"""Every picture that an operator with finitely many outcomes can give, by torchvision, with its chance."""

import itertools
from collections import Counter

from PIL import Image
from torchvision.transforms import AutoAugmentPolicy, InterpolationMode, v2

from branches import op, torchvision


def certain(image):
    return Counter({image.tobytes(): 1.0})


def mixed(parts):
    """From outcomes, each with its weight."""
    parts, chances = list(parts), Counter()
    total = sum(weight for _, weight in parts)
    for outcomes, weight in parts:
        chances.update({picture: chance * weight / total for picture, chance in outcomes.items() if weight})
    return chances


def then(outcomes, size, step):
    return mixed(
        (step(Image.frombytes("RGB", size, picture)), chance) for picture, chance in outcomes.items()
    )


def change(policy, image, name, bin, bins):
    """One change of a torchvision policy, with either sign."""
    table, is_signed = policy._AUGMENTATION_SPACE[name]
    magnitudes = table(bins, image.height, image.width)
    magnitude = 0.0 if magnitudes is None else float(magnitudes[bin])
    apply = policy._apply_image_or_video_transform
    return mixed(
        (
            certain(apply(image, name, sign * magnitude, policy.interpolation, policy._fill)),
            1,
        )
        for sign in ([1, -1] if is_signed else [1])
    )


def any_change(policy, image, strengths):
    choices = itertools.product(policy._AUGMENTATION_SPACE, strengths)
    return mixed((change(policy, image, name, bin, policy.num_magnitude_bins), 1) for name, bin in choices)


def rand_augment(image, interpolation="nearest", **parameters):
    policy = v2.RandAugment(interpolation=InterpolationMode(interpolation), **parameters)
    outcomes = certain(image)
    for _ in range(policy.num_ops):
        outcomes = then(outcomes, image.size, lambda image: any_change(policy, image, [policy.magnitude]))
    return outcomes


def trivial_augment(image, **parameters):
    policy = v2.TrivialAugmentWide(**parameters)
    return any_change(policy, image, range(policy.num_magnitude_bins))


def auto_augment(image, policy="imagenet", **parameters):
    learned = v2.AutoAugment(AutoAugmentPolicy(policy), **parameters)

    def maybe(name, p, bin):
        return lambda image: mixed([(change(learned, image, name, bin, 10), p), (certain(image), 1 - p)])

    return mixed((then(maybe(*a)(image), image.size, maybe(*b)), 1) for a, b in learned._policies)


def sequence(image, ops, shuffle=False):
    orders = itertools.permutations(ops) if shuffle else [ops]
    return mixed((certain(torchvision(image, order)), 1) for order in orders)


def color_jitter(image, **ranges):
    """Each range must hold one factor."""
    return sequence(image, [op(name, factor=factor) for name, (factor, _) in ranges.items()], shuffle=True)


def one_of(image, ops, weights=None):
    pictures = (certain(torchvision(image, [op])) for op in ops)
    return mixed(zip(pictures, weights or [1] * len(ops), strict=True))


def some_of(image, ops, count, replace, shuffle):
    """For `shuffle = true`."""
    orders = itertools.product(ops, repeat=count) if replace else itertools.permutations(ops, count)
    return mixed((certain(torchvision(image, order)), 1) for order in orders)
