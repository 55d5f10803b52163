"""Run folders that a released version wrote, stopped at step 288 of 512, still continue."""

import shutil
from pathlib import Path

import pytest
import yaml
from helpers import ROOT, last_checkpoint, rows, same_weights

import plasticine
from plasticine.core import Method

FOLDERS = sorted(ROOT.glob("tests/released/format-*/*/seed-0"))


@pytest.mark.parametrize("stored", FOLDERS, ids=lambda folder: folder.parent.name)
def test_a_released_run_continues_in_the_folder_that_its_settings_gave_it(stored, monkeypatch):
    folder = shutil.copytree(stored, Path("runs", stored.parent.name, "seed-0"))
    settings, loaded = yaml.safe_load((folder / "config.yaml").read_text()), {}

    def note(method, trainer, agent):
        loaded.update({name: value.clone() for name, value in agent.state_dict().items()})

    monkeypatch.setattr(Method, "on_train_start", note, raising=False)
    result = plasticine.fit(overrides=settings)
    assert (result.run_dir, result.finished) == (folder, True)
    assert same_weights(loaded, last_checkpoint(stored)["state_dict"])
    for name in ("episodes", "metrics", "events"):
        before = rows(stored, name)
        assert rows(folder, name)[: len(before)] == before
    assert [row["step"] for row in rows(folder, "episodes")] == ["200", "456"]
    assert all(len(row) == 6 for row in rows(folder, "episodes"))
    returns = [float(row["return"]) for row in rows(folder, "episodes")]
    scores = plasticine.report(folder, out="report").scores["score"]
    assert list(scores) == pytest.approx([1 + each / 3254.72 for each in returns])


@pytest.mark.parametrize(
    "stored", sorted(ROOT.glob("tests/released_studies/*")), ids=lambda x: x.name
)
def test_a_released_study_is_reported_and_takes_another_seed(stored):
    """It is stored without its checkpoints."""
    shutil.copytree(stored, ".", dirs_exist_ok=True)
    first = plasticine.report("study", out="report").scores
    assert first["score"].notna().tolist() == [True, True]
    before = set(Path("study").glob("**/run.json"))
    scores = plasticine.sweep("study.yaml", out="study", seeds=2).report.scores
    assert scores[:2].equals(first)
    assert [path.parent.name for path in set(Path("study").glob("**/run.json")) - before] == [
        "seed-1"
    ]
