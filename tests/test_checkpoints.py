"""Checkpoints on a bad disk, what they cost, and starting a new experiment from one."""

import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest
import torch
from helpers import assert_same_run, last_checkpoint, same_weights, small_run
from torch.nn.utils import parameters_to_vector

import plasticine
from plasticine.cli.main import main
from plasticine.config.files import as_options
from plasticine.core import ConfigError, Method
from plasticine.run import checkpoints

PLAIN = small_run("PPO", "gym/CartPole-v1", 128)


def fit(folder, settings, **options):
    return plasticine.fit(overrides=settings, run_dir=folder, **options)


class Start(Method):
    def on_task_start(self, agent):
        if agent.clock.steps == 0:
            self.actions = agent.choose(torch.linspace(-2, 2, 300).view(100, 3), None)


class Signals(Method):
    """Signals its own process from one of its hooks."""

    def __init__(self, hook: str, numbers: list[int]):
        super().__init__()
        setattr(self, hook, lambda *_: [signal.raise_signal(number) for number in numbers])

    def on_task_start(self, agent):
        pass


@pytest.fixture
def small_disk():
    Path("disk").mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=2m", "none", "disk"]).returncode:
        pytest.skip("mounting a small disk needs root")
    yield Path("disk")
    subprocess.run(["umount", "--lazy", "disk"], check=True)


@pytest.mark.parametrize(
    "room",
    [*(pytest.param(room, marks=pytest.mark.slow) for room in (0, 4_000)), 40_000],
    ids=["at the start", "in the logs", "in a save"],
)
def test_a_full_disk_gives_a_clear_error_and_leaves_the_last_checkpoint(room, small_disk, capsys):
    settings = {**small_run("PPO", "gym/CartPole-v1", 10_000), "model.hidden": [64, 64]}
    settings["model.epochs"] = 1
    run = fit(small_disk / "run", settings, stop_after=64).run_dir
    (small_disk / "filler").write_bytes(bytes(shutil.disk_usage(small_disk).free - room))
    assert main(["fit", *as_options(settings), "--run_dir", str(run)]) == 1
    first, second = capsys.readouterr().err.splitlines()
    assert first.startswith("error: cannot write")
    assert first.endswith("No space left on device")
    assert (".ckpt" in first) == (room == 40_000)
    assert second == "The run folder keeps its last checkpoint."
    assert [path.name for path in (run / "checkpoints").iterdir()] == ["step-000000000064.ckpt"]
    (small_disk / "filler").unlink()
    assert_same_run(fit(run, settings).run_dir, fit("whole", settings).run_dir)


def test_one_wrong_bit_in_a_weight_counts_as_damage(capsys):
    fit("run", PLAIN, stop_after=96, **{"checkpoint.every_steps": 32})
    newest = max(Path("run/checkpoints").iterdir())
    weight = next(iter(last_checkpoint("run")["state_dict"].values())).numpy().tobytes()
    content = bytearray(newest.read_bytes())
    content[content.index(weight)] ^= 1
    newest.write_bytes(content)
    assert_same_run(fit("run", PLAIN).run_dir, fit("whole", PLAIN).run_dir)
    assert f"{newest} is damaged" in capsys.readouterr().out


def test_slow_saves_are_made_less_often(monkeypatch):
    save, clock, steps = checkpoints.save, [0.0], []

    def slow_save(folder, step, *rest):
        save(folder, step, *rest)
        steps.append(step)
        clock[0] += 30

    def batch(_, agent):
        clock[0] += 100

    monkeypatch.setattr(time, "monotonic", lambda: clock[0])
    monkeypatch.setattr(checkpoints, "save", slow_save)
    monkeypatch.setattr(Start, "after_batch", batch)
    settings = {**small_run("PPO", steps=32 * 50), "trainer.callbacks": ["test_checkpoints.Start"]}
    fit("run", settings)
    # After ten minutes, and then so that 30 seconds are 1.5%.
    assert [step // 32 for step in steps] == [6, 26, 46, 50]


@pytest.mark.parametrize(
    ("hook", "numbers", "status", "saved"),
    [
        ("on_build", [signal.SIGINT], 130, False),
        ("after_batch", [signal.SIGINT], 130, True),
        ("after_batch", [signal.SIGINT] * 2, 130, False),
        ("after_batch", [signal.SIGUSR1], 138, True),
        ("after_batch", [signal.SIGUSR2, signal.SIGTERM], 140, True),
    ],
)
def test_a_signal_gives_its_status_and_handlers_are_put_back(hook, numbers, status, saved):
    listed = [
        {"class_path": "test_checkpoints.Signals", "init_args": {"hook": hook, "numbers": numbers}}
    ]
    before = [signal.getsignal(number) for number in numbers]
    assert (
        main(["fit", *as_options({**PLAIN, "trainer.callbacks": listed}), "--run_dir=run"])
        == status
    )
    assert any(Path().glob("run/checkpoints/*")) == saved
    assert [signal.getsignal(number) for number in numbers] == before


def test_under_slurm_another_projects_checkpoint_is_not_continued(monkeypatch):
    shutil.copy(next(fit("other", PLAIN, seed=5).run_dir.glob("checkpoints/*")), "hpc_ckpt_1.ckpt")
    whole = fit("whole", PLAIN).run_dir
    for name, value in {"NTASKS": "1", "JOB_NAME": "job", "PROCID": "0", "LOCALID": "0"}.items():
        monkeypatch.setitem(os.environ, f"SLURM_{name}", value)
    assert_same_run(whole, fit("run", PLAIN).run_dir)


@pytest.mark.parametrize("algorithm", ["PPO", "TD3"])
@pytest.mark.parametrize("layers", [1, 2])
def test_a_new_experiment_begins_with_the_policy_of_a_finished_run(algorithm, layers):
    earlier = fit("earlier", small_run(algorithm)).agent
    listed = ["test_checkpoints.Start", "Regenerative", "PlasticityInjection"]
    settings = {**small_run(algorithm, num_envs=2, steps=400), "trainer.callbacks": listed}
    settings |= {"PlasticityInjection.layers": layers, "start_from": "earlier", "seed": 1}
    start, regenerative, _ = fit("whole", settings).agent.methods
    assert torch.equal(start.actions, earlier.choose(torch.linspace(-2, 2, 300).view(100, 3), None))
    critic = earlier.networks[1]
    assert torch.equal(regenerative.state[critic.name], parameters_to_vector(critic.trainable))
    layers = (
        plasticine.load("whole")
        .diagnose(probe_repeats=0)
        .query("network == 'actor' and layer == '0'")
    )
    first = torch.cat([p.flatten() for p in earlier.actor.sites[0].parameters()])
    assert layers["initial_weight_magnitude"].item() == pytest.approx(
        first.square().mean().sqrt().item()
    )

    fit("parts", settings, stop_after=100)
    shutil.rmtree("earlier")
    assert_same_run(Path("whole"), fit("parts", settings).run_dir)
    assert same_weights(
        plasticine.load("parts").agent.state_dict(), last_checkpoint("whole")["state_dict"]
    )


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"start_from": "nowhere"}, "nowhere: no such file or folder"),
        ({"start_from": "earlier"}, "earlier is no finished run. Name a checkpoint file."),
        ({"start_from": "earlier/config.yaml"}, "is damaged, or is no checkpoint of ours"),
        (
            {"model.hidden": [8, 8]},
            "its networks are not this experiment's. size mismatch for actor",
        ),
        (
            {"trainer.callbacks": ["LayerNorm"]},
            "its networks are not this experiment's. Missing key",
        ),
        ({"model.normalize_observations": False}, "trained with other normalisation"),
    ],
)
def test_a_start_that_does_not_fit_is_refused(changes, cause):
    [path] = fit("earlier", PLAIN, stop_after=32).run_dir.glob("checkpoints/*")
    with pytest.raises(ConfigError, match=r"^start_from: ") as error:
        fit("new", {**PLAIN, "start_from": str(path), **changes})
    assert cause in str(error.value)
    assert not Path("new").exists()
