"""Writes seeds for the targets `stills` and `jpeg`: python fuzz/seeds.py FOLDER [HEIGHT WIDTH]."""

import sys
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))

import stills
from pictures import encode, save_all, scene


def seeds(height: int, width: int) -> dict[str, bytes]:
    picture = scene(height, width)
    picture.putalpha(picture.getchannel(0))
    animated = {"save_all": True, "append_images": [picture.rotate(180)]}
    quick = {"method": 0}
    # The options of each mode, in each format.
    kinds: dict[str, list[tuple[str, dict[str, object]]]] = {
        "png": [(mode, {"compress_level": 1}) for mode in ("1", "LA", "P", "RGBA", "I;16")],
        "bmp": [(mode, {}) for mode in ("1", "P", "RGB", "RGBA")],
        "gif": [("P", {"transparency": 3}), ("L", {"interlace": False})],
        "webp": [
            (mode, quick | options)
            for mode in ("RGB", "RGBA")
            for options in ({}, {"lossless": True}, animated)
        ],
        "tiff": [
            ("1", {"compression": "group4"}),
            ("P", {"compression": "tiff_lzw"}),
            ("LA", {"compression": "packbits"}),
            ("RGB", {"big_tiff": True}),
            ("YCbCr", {"compression": "jpeg"}),
            ("CMYK", {"compression": "jpeg"}),
        ],
        "jpeg": [(mode, {"progressive": on}) for mode in ("L", "RGB", "CMYK") for on in (False, True)],
    }
    files = {
        f"{number}-{mode}.{format}": encode(picture.convert(mode), format, **options)
        for format, cases in kinds.items()
        for number, (mode, options) in enumerate(cases)
    }
    rgba = np.array(picture)
    alpha = {stills.EXTRA_SAMPLES: stills.PREMULTIPLIED}
    return files | {
        "tiles.tiff": stills.tiff(rgba * np.uint16(257), alpha, ">", 16, planar=True, deflate=True),
        "floats.tiff": stills.tiff(rgba[..., :3] / np.float32(255)),
        "codes.webp": stills.webp_of_many_codes(5),
    }


if __name__ == "__main__":
    size = [int(side) for side in sys.argv[2:]] or [19, 21]
    save_all(Path(sys.argv[1]), seeds(*size))
