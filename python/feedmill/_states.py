"""Loads a loader's state. That of a tar or TFRecord source is tied to its rank, and is adapted here."""

import logging
from collections.abc import Mapping
from typing import Any

from ._pipeline import Pipeline


def is_of_archive(state: Mapping[str, Any]) -> bool:
    match state:
        case {
            "pipeline": {"dataset": {"shard": str()}},
            "next": {"epoch": int(), "index": int()},
            "batches": int(),
        }:
            return True
    return False


def load(pipeline: Pipeline, state: Mapping[str, Any]) -> None:
    own = pipeline.state_dict() if is_of_archive(state) else {}
    if not is_of_archive(own):
        pipeline.load_state_dict(state)
        return
    saved, dataset = dict(state["pipeline"]["dataset"]), own["pipeline"]["dataset"]
    # A single rank reads the same order with counts and without.
    if dataset["shard"] == "0/1" and None in (saved.get("counts"), dataset.get("counts")):
        saved["counts"] = dataset.get("counts")
    is_other_rank = saved["shard"] != dataset["shard"] and _ranks(saved) == _ranks(dataset)
    if is_other_rank:
        saved["shard"] = dataset["shard"]
    state = {**state, "pipeline": {**state["pipeline"], "dataset": saved}}
    if is_other_rank:
        _catch_up(pipeline, state)
    else:
        pipeline.load_state_dict(state)


def _ranks(dataset: Mapping[str, Any]) -> str:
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
