import itertools
import math
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import yaml
from helpers import (
    ROOT,
    TEN_METRICS,
    events,
    printed_config,
    rows,
    small_run,
    toy,
)
from lightning.pytorch import Callback

import plasticine
from plasticine.cli.main import main
from plasticine.config.fit import FitCLI
from plasticine.core import Method

QUICK = ["--config", "experiments/quickstart.yaml", "--data.steps_per_task", "256"]
SHRUNK = {
    "TD3": {"model.hidden": [32, 32], "model.warmup_steps": 20, "model.batch_size": 8},
    "PPO": {"model.hidden": [32, 32], "model.epochs": 1},
}


class Note(Callback):
    def on_train_batch_end(self, trainer, agent, *_):
        self.log("eval/mine", 0.5)
        agent.journal.event("note", "=1+1")


class Forgetful(Method):
    def __init__(self):
        pass


@pytest.mark.parametrize(
    "name",
    [
        pytest.param("continual_dmc_trac", marks=pytest.mark.slow),
        pytest.param("continual_dmc_friction", marks=pytest.mark.slow),
        "continual_walker",
        "quickstart",
    ],
)
def test_an_experiment_trains_through_all_its_tasks(name):
    path = ROOT / f"experiments/{name}.yaml"
    settings = yaml.safe_load(path.read_text())
    overrides = {**SHRUNK[settings["model"]["class_path"]], "data.steps_per_task": 64}
    result = plasticine.fit(f"experiments/{path.name}", overrides=overrides)
    starts = [row["detail"] for row in rows(result.run_dir, "events")]
    assert len(starts) == len(settings["data"]["tasks"]) * settings["data"]["rounds"]
    assert {detail.split(";")[0] for detail in starts} == set(settings["data"]["tasks"])
    described = [detail.split("; reset")[0] for detail in starts]
    assert all(a != b for a, b in itertools.pairwise(described))
    metrics = rows(result.run_dir, "metrics")
    assert all(math.isfinite(float(row["value"])) for row in metrics)
    assert result.agent.clock.updates >= len(starts)
    if "trainer" in settings:
        for metric in TEN_METRICS:
            assert sum(row["name"] == f"plasticity/actor/{metric}" for row in metrics) == len(
                starts
            )


def test_the_flagship_is_the_baseline_with_trac(capsys):
    flagship = printed_config(capsys, "--config", "experiments/continual_dmc_trac.yaml")
    assert flagship["trainer"]["callbacks"].pop(0)["class_path"] == "plasticine.callbacks.TRAC"
    assert flagship == printed_config(capsys, "--config", "experiments/continual_dmc.yaml")


def test_a_users_callback_logs_by_environment_step_and_its_text_stays_text():
    logger = {"class_path": "CSVLogger", "init_args": {"save_dir": "logs"}}
    extra = {"trainer.callbacks": ["test_command.Note"], "trainer.logger": logger}
    folder = plasticine.fit(overrides={**small_run("PPO", steps=64), **extra}).run_dir
    mine = [row["step"] for row in rows(folder, "metrics") if row["name"] == "eval/mine"]
    assert mine == ["32", "64"]
    assert events(folder, "note")[0]["detail"] == "'=1+1"
    logged = rows("logs/lightning_logs/version_0", "metrics")
    assert [row["step"] for row in logged if row["eval/mine"]] == mine


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_as_people_save_them(encoding, capsys):
    path = Path("mes expériences/a b.yaml")
    path.parent.mkdir()
    text = "# é\r\ndata:\r\n  steps_per_task: 1e6\r\n  rounds: 1_0\r\n  num_envs: 2.0e+1\r\n"
    path.write_bytes(text.encode(encoding))
    options = ["--config", str(path), "--stop_after=1e3", "--model.learning_rate", "1e-3"]
    options += ["--model.hidden", "[1e2]"]
    config = printed_config(capsys, *QUICK, *options)
    data = config["data"]
    assert (data["steps_per_task"], data["rounds"], data["num_envs"]) == (10**6, 10, 20)
    assert (config["stop_after"], config["model"]["init_args"]["learning_rate"]) == (1000, 0.001)


def test_a_profiler_reports_and_python_takes_numpys_numbers(caplog):
    overrides = {**small_run("PPO", steps=32), "trainer.profiler": "simple"}
    assert plasticine.fit(overrides=overrides, seed=np.int64(4)).run_dir.name == "seed-4"
    assert "Profiler Report" in caplog.text


@pytest.mark.parametrize("way", [("--data.tasks", "gym/Acrobot-v1"), ("--config", "one.yaml")])
def test_a_single_task_needs_no_brackets(way):
    Path("one.yaml").write_text("data: {tasks: gym/Acrobot-v1}")
    settings = FitCLI(["--config", "experiments/quickstart.yaml", *way]).settings
    assert settings["data"]["tasks"] == ["gym/Acrobot-v1"]


def test_an_empty_list_on_the_command_line_drops_the_methods():
    cli = FitCLI([*QUICK, "-c", "callbacks/trac.yaml", "--trainer.callbacks", "[]"])
    assert cli.trainer.callbacks == []


def test_an_argument_of_any_listed_callback_is_set_by_its_class(capsys):
    files = [f"--config=callbacks/{name}.yaml" for name in ("redo", "l2", "l2", "rational")]
    options = "--ReDo.every null --ReDo.at=[1e3] --L2.1.strength 1e-5 --Rational.init high"
    plain = printed_config(capsys, *QUICK, *files)
    redo, _, second, rational = (each["init_args"] for each in plain["trainer"]["callbacks"])
    redo |= {"every": None, "at": [1000]}
    second["strength"], rational["init"] = 1e-5, "high"
    assert printed_config(capsys, *QUICK, *options.split(), *files) == plain


BAD_OPTIONS = [
    ("--model.learning_rat 1", "model.learning_rat is not a setting. Did you mean learning_rate?"),
    ("--model.learning_rate abc", "model.learning_rate: expected float, not abc"),
    ("--model.learning_rate -1", "error: model.learning_rate must be positive"),
    ("--model.discount .nan", "model.discount must be between 0 and 1"),
    ("--model.hidden []", "model.hidden must list"),
    ("--model.batch_size 1000", "model.batch_size (1,000) is more than a rollout holds"),
    ("--model PP0", "model: there is no class PP0. Did you mean PPO? Choose from C51, Classifier"),
    ("--data.step_per_task 1", "Did you mean steps_per_task?"),
    ("--data.order random", "data.order: expected 'fixed', 'shuffled', not random"),
    ("--data.tasks []", "data.tasks must list at least one task"),
    (
        "--data.tasks [dmc/dog-wlak]",
        "data.tasks: dmc/dog-wlak: DeepMind Control has no such task. ",
    ),
    ("--data.tasks [CartPole-v1]", "Did you mean gym/CartPole-v1?"),
    ("--data.tasks [gym/Cartpole-v1]", "Did you mean: `CartPole`?"),
    ("--data.tasks [gym/nowhere:Env-v0]", "No module named 'nowhere'"),
    (f"--data.tasks [{toy('NeedsExtra')}]", 'pip install "gymnasium[toy]"'),
    ("--data.rounds 1", "ObservationOffset has no effect unless data.rounds is 2"),
    ("--data.rounds 1e9", "more than the limit of 1,000,000"),
    ("--data.redraw [Friction]", "Friction cannot change gym/CartPole-v1"),
    ("--data.redraw [Friction] --data.tasks [dmc/cartpole-balance]", "no contacts with friction"),
    ("--data.keep_replay never", "data.keep_replay has no effect, because this PPO has no replay"),
    ("--data.keep_normalizers false", "data.keep_normalizers has no effect"),
    ("--data.redraw [] --data.rounds 1 --data.keep_optimizer false", "has no task switch"),
    ("--model TD3 --data.tasks [gym/Pendulum-v1] --model.warmup_steps 1e4", "leaves no update"),
    ("--trainer.max_steps 5", "The budget is data.steps_per_task"),
    ("--trainer.precision 64", "trainer.precision must be one of 32-true, bf16-mixed, 16-mixed"),
    ("--trainer.callbacks+ EarlyStopping --trainer.callbacks.monitor x", "a run is one epoch"),
    ("--trainer.callbacks+ test_command.Forgetful", "must call super().__init__()"),
    ('-c callbacks/trac.yaml --trainer {"callbacks":["ReDo"]}', "would drop the callbacks"),
    ("-c callbacks/trac.yaml --trainer.callbacks.class_path ReDo", "would drop the callbacks"),
    ("--data.tasks [a", "--data.tasks: line 1: "),
    ("--trainer.strategy ddp_spawn", "trainer.strategy"),
    ("--trainer.callbacks+ ModelCheckpoint", "remove ModelCheckpoint"),
    ("-c callbacks/trac.yaml -c callbacks/trac.yaml", "TRAC is listed twice"),
    ("-c callbacks/trac.yaml --trainer.callbacks [ReDo]", "would drop the callbacks listed in"),
    ("-c callbacks/trac.yaml -c experiments/continual_dmc.yaml", "would drop the callbacks"),
    ("-c callbacks/track.yaml", "no such file. Did you mean callbacks/trac.yaml?"),
    ("callbacks/trac.yaml", "A file goes after --config"),
    ("--ReDo.every 5", "ReDo.every: trainer.callbacks has no ReDo"),
    ("-c callbacks/l2.yaml --L2.strenth 1", "L2.strenth is not a setting. Did you mean strength?"),
    ("-c callbacks/l2.yaml --L2.strength x", "strength: expected float, not x"),
    ("-c callbacks/l2.yaml --L2.strength", "L2.strength needs a value"),
    ("-c callbacks/l2.yaml -c callbacks/l2.yaml --L2.strength 1", "Write L2.0 for the first"),
    ("--data.only 6", "data.only must be from 0 to 5"),
    ("--stop_after 0", "stop_after must be positive"),
    ("--extend true", "holds no run"),
    ("--run_dir /dev/null/run", "run_dir: cannot write"),
]
BAD_FILES = [
    ("", "bad.yaml: it holds no settings"),
    ("- a", "bad.yaml: expected settings"),
    ("data:\n\trounds: 1", "bad.yaml: line 2: "),
    ("seed: 1\nseed: 2", "bad.yaml: line 2: seed repeats the key on line 1"),
    ("modle: PPO", "bad.yaml: modle is not a setting. Did you mean model?"),
    ("callbacks: [TRAC]", "It belongs under trainer"),
    ("config: [callbacks/trac.yaml]", "Pass each file with --config"),
    ("model:\n  init_args:\n    normalize_rewards:", "normalize_rewards: expected bool, not None"),
    ("data: {keep_optimizer: null}", "data.keep_optimizer: expected bool, not None"),
    ("seed:", "seed: expected int, not None"),
    ("trainer: {callbacks+: [{class_path: ReDo, init_args: {unit: }}]}", "unit: expected 'steps'"),
    ("trainer:", "bad.yaml: trainer must hold"),
    ("data: {seed: 1}", "Set seed at the top level"),
    ("data: {rounds: 1.5}", "bad.yaml: data.rounds: expected int, not 1.5"),
    ("trainer: {callbacks+: [Redo]}", "there is no class Redo. Did you mean ReDo? Choose from"),
    ("trainer: {callbacks+: [{class_path: ReDo, every: 3}]}", "arguments go under init_args"),
    ("trainer: {callbacks+: [{class_path: ReDo, init_args: {evry: 3}}]}", "Did you mean every?"),
    ("trainer: {callbacks+: [{class_path: ReDo, init_args: {at: [3]}}]}", "set every: null"),
    ("model: {init_args: {discount: 2}}", "bad.yaml: model.discount must be between 0 and 1"),
    ("threads: 0", "bad.yaml: threads must be positive"),
    ("data: {tasks: [gym/CartPol-v1]}", "bad.yaml: data.tasks: gym/CartPol-v1: "),
    (
        "trainer: {callbacks+: [{class_path: ReDo, init_args: {every: 1e9}}]}",
        "bad.yaml: ReDo.every: it would never fire",
    ),
    ("a: " + "[" * 5000, "nested more than 20 deep"),
    ("a: &a [*a]", "refers to the value that contains it"),
    (
        "a0: &a0 [1]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(9)),
        "limit",
    ),
    ("#" * 300_000, "larger than the limit"),
]


def assert_refused(capsys, arguments, message):
    before = set(Path().rglob("*"))
    assert main(["fit", *QUICK, *arguments]) == 2
    error = capsys.readouterr().err
    assert message in error
    assert error.count("\n") == 1
    assert len(error) < 400
    assert set(Path().rglob("*")) == before


@pytest.mark.parametrize(("options", "message"), BAD_OPTIONS, ids=[case[0] for case in BAD_OPTIONS])
def test_a_bad_option_gets_one_line_and_nothing_is_written(options, message, capsys):
    assert_refused(capsys, options.split(), message)


@pytest.mark.parametrize(("text", "message"), BAD_FILES, ids=[case[1] for case in BAD_FILES])
def test_a_bad_file_gets_one_line_and_nothing_is_written(text, message, capsys):
    Path("bad.yaml").write_text(text)
    assert_refused(capsys, ["--config", "bad.yaml"], message)


def test_help_and_the_optimizer_do_not_import_lightning():
    program = (
        "import sys, contextlib, plasticine.cli.main\n"
        "with contextlib.suppress(SystemExit): plasticine.cli.main.main(['--help'])\n"
        "plasticine.optim.TRAC, plasticine.functional.stable_rank\n"
        "print('lightning' in sys.modules)"
    )
    output = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert "fit" in output
    assert output.endswith("False\n")
