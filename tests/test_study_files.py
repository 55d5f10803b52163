"""Studies that are refused, and those that ship."""

from pathlib import Path

import pytest
from data_files import write_cifar, write_mnist
from helpers import ROOT, needs_qt, printed_config
from studies import write_study

from plasticine.cli.main import main
from plasticine.study.changes import Change
from plasticine.study.checks import require_valid
from plasticine.study.plan import methods_of
from plasticine.study.spec import read_study

RATES = "tune: {trials: 2, space: {model.learning_rate: [0.1, 0.2]}"
BAD_STUDIES = [
    ("varients: {}", "a study has no key varients. Did you mean variants?"),
    ("model: PPO", "this is an experiment, not a study"),
    ("variants: [a, b]", "variants must hold `key: value` lines"),
    (
        "variants: {A: callbacks/trak.yaml}",
        "variants.A: callbacks/trak.yaml: no such file. Did you",
    ),
    ("variants: {A: {model.epochs: 2}}", "variants.A has no key model.epochs. It takes fragments"),
    ("variants: {A: , A: }", "A repeats the key"),
    ("variants: {A: , B: {overrides: {model.epochs: 2}}}", "[A] and [B] have the same settings"),
    ("variants: {A: {space: {model.epochs: [1, 2]}}}", "space has no effect without tune"),
    ("overrides: {seed: 3}", "a study cannot set seed. Use seeds."),
    ("overrides: {data.rounds: 2, data: {rounds: 3}}", "sets data.rounds twice"),
    ("overrides: {trainer.devices: [0]}", "trainer.devices must be how many"),
    ("overrides: {ReDo.every: 5}", "trainer.callbacks has no ReDo"),
    ("grid: {model.epochs: 3}", "grid.model.epochs must list values"),
    ("grid: {model.epochs: [1, 1]}", "lists 1 twice"),
    ("grid: {model.epochs: [1, 0]}", "[base, epochs=0]: model.epochs must be positive"),
    ("grid: {data.tasks: [gym/CartPole-v1, gym/Taxi-v4]}", "there is no published range"),
    (
        "grid: {model.epochs: [1]}\noverrides: {model.init_args.epochs: 3}",
        "an override and the grid",
    ),
    (
        "grid: {" + ", ".join(f"k{n}: [0, 1, 2]" for n in range(40)) + "}",
        "a study's limit of 20,000",
    ),
    ("grid: {trainer.callbacks.init_args.every: [1, 2]}", "whichever callback is last"),
    ("grid: {model: {epochs: [1, 2]}}", "For a setting, write model.epochs."),
    ("grid: {resets: {on: callbacks/reset.yaml}}", "Put it in quotes"),
    ("variants: {A: {grid: {data.tasks: [a, b]}}}", "list tasks in the study's own grid"),
    ("overrides: {threads: 1}\nvariants: {A: {overrides: {threads: 2}}}", "every variant sets it"),
    ("slurm: {mem: 16}", "slurm.mem needs a unit"),
    ("scratch: bse", "Did you mean base?"),
    ("scratch: base", "scratch has no effect, because base has only one task"),
    ("report: {score: best}", "score must be final or auc"),
    ("report: {ranges: {gym/CartPole-v1: [5, 1]}}", "needs a low and a higher return"),
    ("report: {returns: evaluation}", "not every run has the Evaluation callback"),
    ("tune: {trials: 3}", "base has nothing to tune"),
    (RATES + ", seeds: [0]}", "tune.seeds and seeds share 0"),
    (RATES.replace("2,", "3,") + "}", "only 2 different settings to try"),
    (RATES.replace("0.2", "-1") + "}", "model.learning_rate must be positive"),
    (
        "tune: {trials: 2, space: {model.clip: {low: 0, high: 1, log: true}}}",
        "low must be positive",
    ),
    ("slurm: {partiton: gpu}", "slurm has no key partiton. Did you mean partition?"),
    ("slurm: {time: 2h}", "slurm.time must be minutes"),
]


@pytest.mark.parametrize(("text", "cause"), BAD_STUDIES, ids=range(len(BAD_STUDIES)))
def test_a_bad_study_is_refused_with_its_name_and_the_cause(text, cause, capsys):
    Path(write_study()).write_text(f"base: base.yaml\nseeds: 1\n{text}\n")
    assert main(["sweep", "study.yaml"]) == 2
    error = capsys.readouterr().err
    assert error.startswith("error: study.yaml: ")
    assert cause in error
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--seeds 0", "seeds must be how many"),
        ("--seeds [1,1]", "lists 1 twice"),
        ("--seeds 1e9", "limit of 20,000"),
        ("--workers 0", "workers must be positive"),
        ("--workers 2 --slurm", "workers has no effect on SLURM"),
        ("--dry_rn", "--dry_rn is no flag of sweep"),
        ("--stop_after 5", "a study cannot set stop_after"),
        ("--out base.yaml", "cannot write base.yaml"),
    ],
)
def test_a_bad_option_is_refused(options, cause, capsys):
    assert main(["sweep", write_study(), *options.split()]) == 2
    assert cause in capsys.readouterr().err


def test_a_studys_files_are_found_beside_it_however_it_was_saved():
    folder = Path("mes études")
    folder.mkdir()
    (folder / "own.yaml").write_text("data: {rounds: 2}")
    text = "base: experiments/quickstart.yaml\r\nvariants:\r\n  é: own.yaml\r\nseeds: 1e1\r\n"
    (folder / "a b.yaml").write_bytes(text.encode("utf-8-sig"))
    study = read_study(str(folder / "a b.yaml"), Change(), None, None)
    assert study.variants["é"].change.fragments == [(folder / "own.yaml").absolute()]
    assert study.seeds == list(range(10))


SHIPPED = {
    "leaderboard_control": (39, 2),
    "leaderboard_digits": (38, 1),
    "reproduce_trac": (2, 2),
    "reproduce_continual_backprop": (2, 1),
    "reproduce_rationals_labels": (5 * 2, 1),
    "reproduce_rationals_sac": (3, 1),
    "continual_walker": (4, 1),
    "quickstart": (4, 1),
    "continual_world": (4, 1),
    "standard_ale": (13, 2),
    "standard_procgen": (13, 2),
    "standard_dmc": (15, 1),
    "continual_procgen_levels": (13, 1),
    "continual_procgen_tasks": (13, 1),
    "continual_dmc": (15, 1),
    "continual_dmc_friction": (15, 1),
    "craftax": (13, 1),
    "rationals_sac": (3 * 2 * 4, 30),
    "rationals_update_ratio": (3 * 5, 2),
    "rationals_atari": (3 * 2 * 3, 5),
    "rationals_degrees": (1 + 7 * 6, 1),
    "rationals_random_labels": (7, 1),
    "rationals_split_cifar100": (3, 1),
}
LARGE = ("continual_dmc", "continual_world", "craftax", "standard_dmc")
DOWNLOADING = (
    "rationals_degrees",
    "rationals_random_labels",
    "rationals_split_cifar100",
    "reproduce_continual_backprop",
)


def test_every_shipped_study_is_checked_here():
    assert set(SHIPPED) == {path.stem for path in ROOT.glob("experiments/studies/*.yaml")}


@pytest.mark.parametrize("whole", [False, pytest.param(True, marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    "name",
    [
        pytest.param(
            name, marks=[needs_qt] * ("procgen" in name) + [pytest.mark.slow] * (name in LARGE)
        )
        for name in SHIPPED
    ],
)
def test_a_shipped_studys_methods_can_be_built(name, whole):
    extra = {}
    if name in DOWNLOADING:
        write = write_cifar if "cifar" in name else write_mnist
        extra = {"data.dataset.folder": str(write(Path("files")).absolute())}
    study = read_study(f"experiments/studies/{name}.yaml", Change((), extra), None, None)
    methods = methods_of(study)
    assert (len(methods), len(study.tasks)) == SHIPPED[name]
    setups = [setup for method in methods for setup in method.setups(study, {})]
    setups = setups if whole else setups[-1:]
    checked = require_valid(setups, Path("runs"), [0])
    assert len({repr(each.settings) for each in checked}) == len(setups)


@pytest.mark.parametrize(
    ("variant", "arguments"),
    [
        ("LayerNorm", ["-c", "experiments/continual_dmc.yaml"]),
        ("TRAC", ["-c", "experiments/continual_dmc_trac.yaml"]),
        ("Paper's settings", ["-c", "experiments/continual_dmc_paper.yaml"]),
    ],
)
def test_a_variant_of_the_dog_study_equals_its_shipped_experiment(variant, arguments, capsys):
    study = read_study("experiments/studies/continual_dmc.yaml", Change(), None, None)
    [method] = [each for each in methods_of(study) if each.name == variant]
    [setup] = method.setups(study, {})
    configs = [printed_config(capsys, *each) for each in (setup.arguments, arguments)]
    for config in configs:
        config["trainer"]["callbacks"].sort(key=lambda callback: callback["class_path"])
    assert configs[0] == configs[1]


@pytest.mark.parametrize("name", ["continual_dmc", "continual_dmc_friction", "standard_dmc"])
def test_a_fragment_from_the_command_line_reaches_variants_without_layer_norm(name, capsys):
    extra = Change([ROOT / "callbacks/evaluation.yaml"])
    study = read_study(f"experiments/studies/{name}.yaml", extra, None, None)
    [method] = [each for each in methods_of(study) if each.name == "No method"]
    config = printed_config(capsys, *method.setups(study, {})[0].arguments)
    names = [each["class_path"].rpartition(".")[2] for each in config["trainer"]["callbacks"]]
    assert names == ["PlasticityMetrics", "Evaluation"]
