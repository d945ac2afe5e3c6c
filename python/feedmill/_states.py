"""Loads a loader's state. The state of a tar or TFRecord source is tied to its rank, and is adapted here."""

import logging
from collections.abc import Mapping
from typing import Any

from ._pipeline import Pipeline


def is_archive_state(state: Mapping[str, Any]) -> bool:
    """Whether `state` is that of a tar or TFRecord source."""
    match state:
        case {
            "pipeline": {"dataset": {"shard": str()}},
            "next": {"epoch": int(), "index": int()},
            "batches": int(),
        }:
            return True
    return False


def load(pipeline: Pipeline, state: Mapping[str, Any]) -> None:
    """Loads `state` into `pipeline`, even if another rank of a job of the same size saved it."""
    current = pipeline.state_dict() if is_archive_state(state) else {}
    if not is_archive_state(current):
        pipeline.load_state_dict(state)
        return
    saved = dict(state["pipeline"]["dataset"])
    dataset = current["pipeline"]["dataset"]
    # A single rank reads the same order with counts and without.
    if dataset["shard"] == "0/1" and None in (saved.get("counts"), dataset.get("counts")):
        saved["counts"] = dataset.get("counts")
    is_other_rank = saved["shard"] != dataset["shard"] and _rank_count(saved) == _rank_count(dataset)
    if is_other_rank:
        saved["shard"] = dataset["shard"]
    state = {**state, "pipeline": {**state["pipeline"], "dataset": saved}}
    if is_other_rank:
        _catch_up(pipeline, state)
    else:
        pipeline.load_state_dict(state)


def _rank_count(dataset: Mapping[str, Any]) -> str:
    return str(dataset["shard"]).partition("/")[2]


def _catch_up(pipeline: Pipeline, state: Mapping[str, Any]) -> None:
    """Goes as many steps into the epoch as the rank that saved `state`, which read other samples."""
    epoch, steps = state["next"]["epoch"], state["next"]["index"]
    start = {"epoch": epoch, "index": 0, "source": None}
    pipeline.load_state_dict({**state, "next": start, "batches": max(0, state["batches"] - steps)})
    if steps:
        logging.getLogger("feedmill").warning(
            "the state is another rank's, so this one makes and discards the epoch's first %d batch(es). "
            "With its own state a rank resumes at once",
            steps,
        )
    while pipeline.position < (epoch, steps) and next(pipeline, None) is not None:
        pass
