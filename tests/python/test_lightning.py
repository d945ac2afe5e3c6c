"""The loader under Lightning: the shares of two ranks, resumes, and captions."""

import pytest
import torch
from PIL import Image

import jobs
import lightning_job
from lightning_job import EPOCHS, Recorder, Validating, fit, load
from pictures import save_all
from plain import captioned_shards, numbered

pytestmark = pytest.mark.filterwarnings("ignore:::lightning")

# Three steps for one rank, and for each of two.
SAMPLES, SAMPLES_FOR_TWO, STEPS = 11, 23, 3


@pytest.fixture(params=["dataset", "tar"])
def source(request, tmp_path):
    if request.param == "dataset":
        return numbered(SAMPLES)
    captioned_shards(tmp_path, SAMPLES)
    return {"kind": "tar", "path": tmp_path}


def plain_loop(source, epochs=EPOCHS):
    with load(source) as loader:
        steps = [step for _ in range(epochs) for step in loader]
    return [[labels.tolist(), images.sum((1, 2, 3)).tolist()] for images, labels in steps]


@pytest.mark.parametrize("validates", [False, True], ids=["alone", "with validation"])
@pytest.mark.parametrize("limit", [{"max_epochs": 4}, {"max_steps": 4 * STEPS}], ids=["epochs", "steps"])
def test_every_resume_gives_the_batches_of_a_plain_loop(source, tmp_path, limit, validates):
    def run(folder, checkpoint):
        model, validation = (Validating(folder), load(numbered(1))) if validates else (Recorder(folder), None)
        return fit(model, load(source), checkpoint, validation, **limit)

    expected = plain_loop(source, 4)
    assert run(tmp_path, None) == expected
    taken = {"1": 1, "3": STEPS, "end": STEPS} | ({"validated": STEPS} if validates else {})
    for name, steps in taken.items():
        assert run(None, tmp_path / f"{name}.ckpt") == expected[STEPS + steps :], name


def test_a_run_that_was_resumed_from_an_epochs_end_resumes_again(tmp_path):
    source, limit = numbered(SAMPLES), {"max_steps": 5 * STEPS}
    fit(Recorder(tmp_path), load(source), **limit)
    for stop in (2 * STEPS + 2, 3 * STEPS + 1, 4 * STEPS):
        model = Recorder()
        fit(model, load(source), tmp_path / "end.ckpt", max_steps=stop, callbacks=SaveAt(stop, tmp_path))
        assert fit(Recorder(), load(source), tmp_path / "again.ckpt", **limit) == plain_loop(source, 5)[stop:]


class SaveAt(lightning_job.lightning.Callback):
    def __init__(self, step, folder):
        self.step, self.folder = step, folder

    def on_train_batch_end(self, trainer, *_):
        if trainer.global_step == self.step:
            trainer.save_checkpoint(self.folder / "again.ckpt")


@pytest.mark.parametrize("steps", [1, STEPS])
def test_a_state_that_does_not_tell_the_trainers_epoch_goes_on_where_it_was(source, tmp_path, steps):
    fit(Recorder(tmp_path), load(source), max_epochs=2)
    # Such a state was saved by a loader that is an epoch ahead of its trainer.
    with load(source) as loader:
        loader.set_epoch(2)
        for _ in zip(range(steps), loader, strict=False):
            state = loader.state_dict()
    state.pop("sampler_offset", None)
    checkpoint = torch.load(tmp_path / f"{steps}.ckpt")
    checkpoint["loops"]["fit_loop"]["state_dict"]["combined_loader"] = [state]
    torch.save(checkpoint, tmp_path / "ahead.ckpt")
    resumed = fit(Recorder(), load(source), tmp_path / "ahead.ckpt", max_epochs=4)
    assert resumed == plain_loop(source, 5)[2 * STEPS + steps :]


def test_captions_and_keys_reach_the_step_with_their_pictures(tmp_path):
    captioned_shards(tmp_path, SAMPLES)
    loader = load(
        {"kind": "tar", "path": tmp_path, "fields": ["txt"]}, tensors=["image", "label", "txt", "key"]
    )
    rows = [
        row
        for labels, _, *texts in fit(Recorder(), loader, max_epochs=1)
        for row in zip(labels, *texts, strict=True)
    ]
    assert sorted(rows) == [(number, f"picture № {number}", f"{number:02}") for number in range(SAMPLES)]


def test_dicts_reach_training_and_prediction():
    class Named(Recorder):
        def training_step(self, batch, index):
            return super().training_step((batch["x"], batch["y"]), index)

        def predict_step(self, batch, index):
            return batch["y"].tolist()

    source, names = numbered(SAMPLES), {"x": "image", "y": "label"}
    expected = plain_loop(source)
    assert fit(Named(), load(source, tensors=names), max_epochs=EPOCHS) == expected
    with load(source, tensors=names) as loader:
        trainer = lightning_job.lightning.Trainer(accelerator="cpu", logger=False, enable_progress_bar=False)
        assert trainer.predict(Named(), loader) == [labels for labels, _ in expected[:STEPS]]


def slurm(rank):
    job = {"NTASKS": 2, "NTASKS_PER_NODE": 2, "NNODES": 1, "NODEID": 0, "JOB_ID": 7, "JOB_NAME": "train"}
    return {f"SLURM_{name}": str(value) for name, value in (job | {"PROCID": rank, "LOCALID": rank}).items()}


@pytest.mark.parametrize("environments", [[{}], [slurm(0), slurm(1)]], ids=["its own launcher", "SLURM"])
def test_two_ranks_get_equal_and_disjoint_shares_and_resume_with_them(tmp_path, environments):
    pictures = {
        f"{label:02}/picture.png": Image.fromarray(image) for image, label in numbered(SAMPLES_FOR_TWO)
    }
    save_all(tmp_path / "folder", pictures)
    (tmp_path / "tar").mkdir()
    captioned_shards(tmp_path / "tar", SAMPLES_FOR_TWO)
    ranks = jobs.launch(lightning_job.__file__, tmp_path, environments)
    assert [sorted(records["gathered"]) for records in ranks] == [list(range(SAMPLES_FOR_TWO))] * 2
    for kind in ("folder", "tar"):
        unbroken = [records[f"{kind} unbroken"] for records in ranks]
        assert [len(steps) for steps in unbroken] == [EPOCHS * STEPS] * 2
        orders = set()
        for first in range(0, EPOCHS * STEPS, STEPS):
            order = [
                label for steps in unbroken for labels, _ in steps[first : first + STEPS] for label in labels
            ]
            assert sorted(order) == [-100, *range(SAMPLES_FOR_TWO)]
            orders.add(tuple(order))
        assert len(orders) == EPOCHS
        for name, taken in {"1": 1, "3": STEPS, "end": STEPS}.items():
            resumed = [records[f"{kind} {name}"] for records in ranks]
            assert resumed == [steps[STEPS + taken :] for steps in unbroken], (kind, name)
