"""Saves and loads a loader's state. That of a tar or TFRecord source is tied to its rank, and is adapted."""

import json
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from . import _ranks
from ._pipeline import Pipeline
from .errors import SpecError


def _path(folder: str, number: int, rank: int) -> Path:
    return Path(folder, f"feedmill_loader_{number}_rank_{rank}.json")


def save_file(folder: str, number: int, state: Mapping[str, Any]) -> None:
    """Writes this rank's state of a trainer's loader with this `number` into a checkpoint's folder."""
    path = _path(folder, number, _ranks.rank())
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(".new")
    partial.write_text(json.dumps({"ranks": _ranks.count(), "state": state}))
    partial.replace(path)


def _read(path: Path) -> dict[str, Any] | None:
    try:
        saved = json.loads(path.read_text())
        return {"ranks": saved["ranks"], "state": saved["state"]}
    except FileNotFoundError:
        return None
    except (ValueError, KeyError, TypeError) as cause:
        raise SpecError(
            f"{path} is not a loader's state\n  help: resume from another checkpoint, or delete the file"
        ) from cause


def read_file(folder: str, number: int) -> dict[str, Any] | None:
    """What `save_file` wrote: this rank's own state, or else that of rank 0, or else `None`."""
    first, own = (_read(_path(folder, number, rank)) for rank in (0, _ranks.rank()))
    # A job with more ranks may have left its files in the same folder.
    saved = own if own and (first is None or first["ranks"] == own["ranks"]) else first
    if saved is None:
        logging.getLogger("feedmill").warning(
            "%s has no state of the loader, which therefore knows only what the trainer tells it", folder
        )
        return None
    return dict(saved["state"])


def past_finished_epoch(state: Mapping[str, Any]) -> dict[str, Any]:
    """`state`, but going on with the next epoch if it was saved at an epoch's last step."""
    return {**state, "epoch": max(state["epoch"], state["next"]["epoch"])}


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
