from plasticine.callbacks.bases import WEIGHT_SCALE
from plasticine.core import Method, Network, NetworkSpec
from plasticine.errors import require_positive


class WeightClipping(Method):
    """Clips the weights to a multiple of the range of PyTorch's default initialiser.

    Formula: After each update, clamp every layer's weights and bias to ±κ/√fan_in.

    Source: Elsayed et al. 2024.

    Departures: Normalisation layers are left alone. With `model.init: orthogonal` some weights
    start outside the bound, and the first update clips them.

    Args:
        bound: κ. The authors sweep 1 to 5.
    """

    def __init__(self, bound: float = 3.0, targets: str | list[str] = "all") -> None:
        super().__init__(targets)
        require_positive(self.name, bound=bound)
        self.bound = bound

    def edit_spec(self, spec: NetworkSpec) -> None:
        spec.claim(WEIGHT_SCALE, self)

    def project(self, network: Network) -> None:
        for layer in network.layers:
            limit = self.bound / layer.weight[0].numel() ** 0.5
            for parameter in layer.parameters():
                parameter.clamp_(-limit, limit)
