from torch.optim import Optimizer

from plasticine import optim
from plasticine.core import Method, Network, NetworkSpec
from plasticine.errors import require_below_one


class Kron(Method):
    """Replaces Adam by PSGD Kron, which learns to whiten the gradient.

    Formula: θ ← θ − ηPm̂, where m̂ is bias-corrected momentum and P a Kronecker product of learned
    factors. Each tensor's step is capped at an RMS of 1.1η, and η is `model.learning_rate`.

    Source: Li 2018, with the factor updates of `pytorch_optimizer` and the damping of `kron_torch`.

    Departures: Each parameter counts its own steps, so one that is reset adapts quickly again.

    Args:
        momentum: The decay of m.
    """

    def __init__(self, momentum: float = 0.9, targets: str | list[str] = "all") -> None:
        super().__init__(targets)
        require_below_one(self.name, momentum=momentum)
        self.momentum = momentum

    def edit_spec(self, spec: NetworkSpec) -> None:
        spec.claim("optimizer", self, overrides=("optimizer", "adam_eps"))

    def make_optimizer(self, networks: list[Network], rate: float, seed: int) -> Optimizer:
        return optim.Kron([p for n in networks for p in n.trainable], rate, self.momentum, seed)
