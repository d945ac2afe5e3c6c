"""Writes seeds for the targets `stills` and `jpeg`: python fuzz/seeds.py FOLDER [HEIGHT WIDTH]."""

import io
import sys
from pathlib import Path

import imagecodecs
import numpy as np
import tifffile
from PIL import Image

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))

import heif
import profiles
import stills
from pictures import encode, save_all, scene


def heif_seeds(picture: Image.Image) -> dict[str, bytes]:
    deep = np.array(picture) * np.uint16(4)
    files = {
        "deep.avif": imagecodecs.avif_encode(deep, 50, bitspersample=10, pixelformat="yuv420"),
        "alpha.heic": heif.heic(picture, chroma=444),
    }
    turns = heif.box(b"irot", b"\1"), heif.box(b"imir", b"\0")
    for format in ("AVIF", "HEIC"):
        grid = heif.tiled(picture.convert("RGB").resize((70, 66)), format, quality=20)
        files[f"grid.{format}"] = heif.write(grid.having(heif.clap((66, 70), 2, 4, 60, 50), *turns))
    return files


def jpeg_xl_seeds(picture: Image.Image) -> dict[str, bytes]:
    rgba = np.array(picture)
    profile = profiles.rgb(profiles.ADOBE_RGB, profiles.gamma(2.2))
    return {
        "lossy.jxl": imagecodecs.jpegxl_encode(rgba, distance=3),
        "deep.jxl": imagecodecs.jpegxl_encode(rgba[..., :3] * np.uint16(257), lossless=True),
        "halves.jxl": imagecodecs.jpegxl_encode((rgba[..., 0] / 255).astype(np.float16), lossless=True),
        "frames.jxl": imagecodecs.jpegxl_encode(np.stack([rgba // 64] * 2), lossless=True, usecontainer=True),
        "jpeg.jxl": imagecodecs.jpegxl_encode_jpeg(
            encode(picture.convert("RGB"), "JPEG", icc_profile=profile)
        ),
    }


def array_seeds(rgba: np.ndarray) -> dict[str, bytes]:
    """NumPy's files, the kinds of PNM that Pillow does not write, and TIFFs of many bands."""
    height, width, _ = rgba.shape
    bands = np.dstack([rgba, rgba[..., :2]]).astype(np.int16)
    text = " ".join(map(str, rgba[..., 0].flat))
    files = {
        "plain.pgm": f"P2 {width} {height} # text\n255\n{text}\n".encode(),
        "plain.pbm": f"P1 {width} {height}\n{'01' * height * width}".encode(),
        "alpha.pam": f"P7\nWIDTH {width}\nHEIGHT {height}\nDEPTH 4\nMAXVAL 255\n".encode()
        + b"TUPLTYPE RGB_ALPHA\nENDHDR\n"
        + rgba.tobytes(),
    }
    arrays = [rgba, bands, np.asfortranarray(rgba[..., :3], ">f4"), rgba[..., 0] > 99, rgba.T.astype("f2")]
    for number, array in enumerate(arrays):
        file = io.BytesIO()
        np.save(file, array)
        files[f"{number}.npy"] = file.getvalue()
    codings = [
        (bands, {"compression": "zstd", "predictor": True, "tile": (16, 16), "planarconfig": "contig"}),
        (bands.astype("f4"), {"compression": "lzw", "predictor": True, "planarconfig": "contig"}),
        (bands, {"compression": "zlib", "predictor": True, "planarconfig": "contig", "rowsperstrip": 3}),
        (bands.T.copy(), {"compression": "zlib", "bigtiff": True, "planarconfig": "separate"}),
        (bands.T.copy(), {"byteorder": ">"}),
    ]
    for number, (array, options) in enumerate(codings):
        file = io.BytesIO()
        tifffile.imwrite(file, array, photometric="minisblack", **options)
        files[f"bands-{number}.tiff"] = file.getvalue()
    return files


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
            ("1", {"compression": "group3"}),
            ("1", {"compression": "tiff_ccitt"}),
            ("YCbCr", {}),
            ("L", {"icc_profile": profiles.grey(profiles.gamma(1.8))}),
            ("RGBA", {"icc_profile": profiles.rgb(profiles.ADOBE_RGB, profiles.gamma(2.2))}),
            ("CMYK", {"icc_profile": profiles.cmyk(points=2)}),
        ],
        "ppm": [(mode, {}) for mode in ("1", "L", "I;16", "RGB", "F")],
        "avif": [
            ("RGB", {"speed": 2}),
            ("RGB", {"subsampling": "4:2:2", "range": "limited", "advanced": {"film-grain-test": "1"}}),
            ("RGBA", {"subsampling": "4:4:4", "alpha_premultiplied": True}),
            ("L", {"subsampling": "4:0:0"} | animated),
        ],
        "jpeg2000": [
            ("L", {"no_jp2": True}),
            ("LA", {"irreversible": True, "quality_layers": [8, 4], "progression": "RPCL"}),
            ("RGB", {"tile_size": (16, 16), "num_resolutions": 2, "mct": 1}),
            ("RGBA", {"precinct_size": (16, 16), "codeblock_size": (4, 4), "num_resolutions": 3}),
            ("YCbCr", {}),
            ("I;16", {"no_jp2": True}),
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
    files |= heif_seeds(picture) | jpeg_xl_seeds(picture) | array_seeds(rgba)
    return files | {
        "tiles.tiff": stills.tiff(rgba * np.uint16(257), alpha, ">", 16, planar=True, deflate=True),
        "floats.tiff": stills.tiff(rgba[..., :3] / np.float32(255)),
        "codes.webp": stills.webp_of_many_codes(5),
    }


if __name__ == "__main__":
    size = [int(side) for side in sys.argv[2:]] or [19, 21]
    save_all(Path(sys.argv[1]), seeds(*size))
