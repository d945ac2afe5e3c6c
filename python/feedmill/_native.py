"""Stands for the extension module: feedmill-video's if that is installed, and else the package's own."""

import importlib
import importlib.util
import sys

if importlib.util.find_spec("feedmill_video") is None:
    _module = importlib.import_module("feedmill._extension")
else:
    from importlib.metadata import version

    _module = importlib.import_module("feedmill_video._extension")
    if version("feedmill") != _module.VERSION:
        raise ImportError(
            f"feedmill {version('feedmill')} cannot use feedmill-video {_module.VERSION}\n"
            f'  help: run `pip install "feedmill[video]=={version("feedmill")}"`'
        )

sys.modules[__name__] = _module
