"""Finds the CUDA streams on which PyTorch may capture a graph."""

import sys

# The cards whose streams have been given out.
_named_cards: set[int] = set()


def unnamed_streams(card: int) -> list[int]:
    """The streams of all PyTorch's pools on a card, the first time that this is asked with PyTorch in use."""
    torch = sys.modules.get("torch")
    if card in _named_cards or torch is None or not torch.cuda.is_initialized():
        return []
    streams: set[int] = set()
    lowest, highest = torch.cuda.Stream.priority_range()
    for priority in range(highest, lowest + 1):
        # A pool hands its streams out in a ring.
        while (stream := torch.cuda.Stream(card, priority=priority).cuda_stream) not in streams:
            streams.add(stream)
    _named_cards.add(card)
    return list(streams)
