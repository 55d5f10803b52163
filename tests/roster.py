"""Every method and algorithm that the package exports, set up for runs of a few hundred steps."""

from helpers import SMALL, blobs, toy
from torch import nn

from plasticine import algorithms, callbacks
from plasticine.core import Intervention, Metric

STEPS, ROUNDS = 96, 2
STRONGER = {
    "CChain": {"warmup": 1},
    "ContinualBackprop": {"rate": 0.05, "maturity": 3},
    "CustomNetwork": {"network": "roster.Tapered"},
    "ReDo": {"threshold": 0.9, "samples": 32},
    "ReGraMa": {"threshold": 0.9},
    "SelfNormalizedResets": {"threshold": 100},
    "SoftShrinkPerturb": {"shrink": 0.999, "perturb": 0.001},
    "SpectralNorm": {"layers": "all"},
    # At 0.1 the actor of TD3 saturates and gets no gradient.
    "TRAC": {"initial_scale": 0.001, "targets": "all"},
    "WeightClipping": {"bound": 1.0},
}
"""Their defaults are for long runs, and would do nothing in these."""

OTHER_FORMS = [
    ("ConstrainedRational", {"init": "leaky_relu", "degrees": [4, 2], "weight_decay": 0.1}),
    ("NormalizeProject", {"norm": "rms", "project_scales": True}),
    ("Parseval", {"diagonal": True, "squared": False}),
    ("PlasticityInjection", {"layers": 2, "every": 64, "unit": "steps"}),
    ("Reset", {"layers": "all"}),
    ("SpectralNorm", {"where": "activations"}),
]
METHODS = [name for name in callbacks.__all__ if not issubclass(getattr(callbacks, name), Metric)]


class Tapered(nn.Module):
    def __init__(self, inputs: int, outputs: int):
        super().__init__()
        self.wide, self.narrow = nn.Linear(inputs, 24), nn.Linear(24, 12)
        self.dropout, self.out = nn.Dropout(0.1), nn.Linear(12, outputs)

    def forward(self, x):
        return self.out(self.narrow(self.dropout(self.wide(x).relu())).tanh())


def arguments(name, **given):
    """Periodic methods fire at the one task switch."""
    periodic = issubclass(getattr(callbacks, name), Intervention)
    schedule = {"every": 1, "unit": "switches"} if periodic else {}
    return {**schedule, **STRONGER.get(name, {}), **given}


def entry(name, **given):
    return {"class_path": name, "init_args": arguments(name, **given)}


def method(name, **given):
    return getattr(callbacks, name)(**arguments(name, **given))


IMAGES = {"conv_channels": [6, 6], "encoder_hidden": [16], "normalize_observations": False}
SETUPS = {
    "TD3": ("TD3", SMALL["TD3"], toy("Echo")),
    "PPO": ("PPO", SMALL["PPO"], toy("Echo")),
    "PPO-encoder-discrete": ("PPO", {**SMALL["PPO"], "encoder_hidden": [16]}, "gym/CartPole-v1"),
    "PPO-impala": ("PPO", {**SMALL["PPO"], **IMAGES, "learning_rate": 3e-3}, toy("MatchImage")),
    "SAC": ("SAC", {**SMALL["SAC"], "normalize_observations": True}, toy("Echo")),
    "PQN": ("PQN", SMALL["PQN"], "gym/CartPole-v1"),
    "C51": ("C51", SMALL["C51"], toy("MatchDiscrete")),
    "SPR": ("SPR", SMALL["SPR"], toy("MatchImage")),
    "Classifier": ("Classifier", SMALL["Classifier"], blobs()),
}
"""By label: the algorithm, its settings and a task."""

assert {algorithm for algorithm, *_ in SETUPS.values()} == set(algorithms.__all__)

ONE_NETWORK = {"PQN", "C51", "SPR", "Classifier"}
"""Their actor is their critic."""

SENSELESS = {
    **{
        ("AdamRel", x): "has neither rollouts nor hard target copies" for x in ("TD3", "SAC", "SPR")
    },
    **{("PFO", x): "learns from replay" for x in ("TD3", "SAC", "C51", "SPR")},
    ("PFO", "Classifier"): "has only one update",
}
