from torch.optim import Optimizer

from plasticine import optim
from plasticine.callbacks.bases import OnHiddenLayers
from plasticine.core import Network, NetworkSpec, stored_weight
from plasticine.errors import require_below_one, require_positive


class Muon(OnHiddenLayers):
    """Steps hidden weights along their orthogonalised momentum.

    Formula: W ← W − η·√max(1, out/in)·NS(X), where X is Nesterov momentum and NS is five
    Newton–Schulz iterations. All other parameters keep the algorithm's Adam.

    Source: Jordan et al. 2024.

    Departures: It iterates in float32. The author's η = 0.02 is not tuned for RL.

    Args:
        learning_rate: η; null for `model.learning_rate`.
        momentum: The decay of the momentum.
    """

    def __init__(
        self,
        learning_rate: float | None = 0.02,
        momentum: float = 0.95,
        targets: str | list[str] = "all",
    ) -> None:
        super().__init__(targets)
        require_positive(self.name, learning_rate=learning_rate)
        require_below_one(self.name, momentum=momentum)
        self.learning_rate, self.momentum = learning_rate, momentum

    def edit_spec(self, spec: NetworkSpec) -> None:
        spec.claim("optimizer", self)

    def make_optimizer(self, networks: list[Network], rate: float, seed: int) -> Optimizer:
        weights = [stored_weight(layer) for network in networks for layer in network.hidden_layers]
        return optim.Muon(weights, self.learning_rate or rate, self.momentum)
