"""Times feedmill's Python package on a pipeline file, as a peer is timed. video.py starts it."""

import feedmill
from workload import measure, peer_arguments


def main() -> None:
    workload, settings = peer_arguments()
    with feedmill.Pipeline(settings["pipeline"], epochs="forever") as pipeline:
        measure(workload, pipeline.__next__)


if __name__ == "__main__":
    main()
