"""Finds the CUDA streams on which PyTorch may capture a graph."""

import sys

# The cards whose streams have been given out.
_cards_done: set[int] = set()


def new_capture_streams(card: int) -> list[int]:
    """The streams of all PyTorch's pools on a card, the first time that this is asked with PyTorch in use."""
    torch = sys.modules.get("torch")
    if card in _cards_done or torch is None or not torch.cuda.is_initialized():
        return []
    streams: set[int] = set()
    lowest, highest = torch.cuda.Stream.priority_range()
    for priority in range(highest, lowest + 1):
        # A pool hands its streams out in a ring.
        while (stream := torch.cuda.Stream(card, priority=priority).cuda_stream) not in streams:
            streams.add(stream)
    _cards_done.add(card)
    return list(streams)
