"""Makes JPEGs with any sampling and any script of scans, with libjpeg-turbo's `cjpeg`."""

import shutil
import subprocess
import tempfile

from pictures import encode
from servers import require

# A scan is its components, its first and last coefficient, and the bits left out before and after it.
LIBJPEG = (
    "0 1 2: 0 0 0 1; 0: 1 5 0 2; 2: 1 63 0 1; 1: 1 63 0 1; 0: 6 63 0 2; 0: 1 63 2 1; 0 1 2: 0 0 1 0; "
    + ("2: 1 63 1 0; 1: 1 63 1 0; 0: 1 63 1 0;")
)
MOZJPEG = "0: 0 0 0 0; 1: 0 0 0 0; 2: 0 0 0 0; 0: 1 8 0 2; 1: 1 8 0 0; 2: 1 8 0 0; 0: 9 63 0 2; " + (
    "0: 1 63 2 1; 0: 1 63 1 0; 1: 9 63 0 0; 2: 9 63 0 0;"
)
BANDS_ONLY = "0 1 2: 0 0 0 0; 0: 1 2 0 0; 0: 3 63 0 0; 1: 1 63 0 0; 2: 1 63 0 0;"
SEQUENTIAL = ["0; 1; 2;", "2; 0; 1;", "0; 1 2;", "1; 0 2;"]


def cjpeg(picture, *options, script=None):
    require(shutil.which("cjpeg"), "cjpeg")
    with tempfile.NamedTemporaryFile("w") as scans:
        scans.write(script or "")
        scans.flush()
        command = ["cjpeg", *map(str, options), *(["-scans", scans.name] if script else [])]
        return subprocess.run(command, input=encode(picture, "PPM"), capture_output=True, check=True).stdout


def random_script(chance, components=3, is_complete=True):
    """A valid progressive script: each band comes in its own steps, and the bands take turns."""

    def steps(members, first, last):
        shift = chance.choice([0, 0, 1, 2, 4])
        refinements = [f"{members}: {first} {last} {bit + 1} {bit};" for bit in reversed(range(shift))]
        return [f"{members}: {first} {last} 0 {shift};", *refinements]

    indices = [str(component) for component in range(components)]
    bands = [steps(members, 0, 0) for members in chance.choice([indices, [" ".join(indices)]])]
    script = [band.pop(0) for band in bands]
    least = len(script)
    for index in indices:
        starts = [1, *sorted(chance.sample(range(2, 64), chance.randint(0, 3)))]
        bands += [steps(index, first, end - 1) for first, end in zip(starts, [*starts[1:], 64], strict=True)]
    while bands := [band for band in bands if band]:
        script.append(chance.choice(bands).pop(0))
    return " ".join(script if is_complete else script[: chance.randint(least, len(script) - 1)])


def libjpeg_objects(file):
    """Whether libjpeg-turbo's `djpeg` warns of a file, or refuses it."""
    require(shutil.which("djpeg"), "djpeg")
    return subprocess.run(["djpeg"], input=file, capture_output=True, check=False).returncode != 0
