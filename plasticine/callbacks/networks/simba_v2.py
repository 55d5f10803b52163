from functools import partial
from typing import ClassVar

import torch

from plasticine import nn
from plasticine.callbacks.bases import WEIGHT_SCALE, Standardizing
from plasticine.core import Network, NetworkSpec
from plasticine.core.method import Auto
from plasticine.errors import require_positive


class SimbaV2(Standardizing):
    """Simba with features and weights held on the unit sphere.

    Formula: Blocks N(x + α(y − x)) with y = N(W₂ ReLU(s·W₁x)), where N scales to length 1 and α and
    s are learned. Each hidden row of weights is scaled to length 1 after each update.

    Source: Lee et al. 2025, with the sizes of Simba.

    Departures: Their critic has 101 bins and normalised rewards. Here losses and the output layer
    are the algorithm's, and that layer's rows are free so that it can reach raw values. With PQN
    that is too slow for large rewards, so the features that it reads start 10 times as large.

    Args:
        hidden: One width, repeated for each block; null for `model.hidden`.
        head_scale: The initial factor on the output layer's inputs. `auto` is 10 with PQN, and
            otherwise 1.
    """

    slots = ("normalisation", WEIGHT_SCALE)
    published_defaults: ClassVar = {"head_scale": 1.0}
    algorithm_defaults: ClassVar = {"PQN": {"head_scale": 10.0}}

    def __init__(
        self,
        hidden: list[int] | None = None,
        targets: str | list[str] = "all",
        head_scale: float | Auto = "auto",
    ) -> None:
        super().__init__(hidden, targets)
        self.head_scale: float = self.resolve_auto("head_scale", head_scale)
        require_positive(self.name, head_scale=self.head_scale)

    def edit_spec(self, spec: NetworkSpec) -> None:
        self.architecture = partial(nn.SimbaV2, head_scale=self.head_scale)
        super().edit_spec(spec)

    def project(self, network: Network) -> None:
        for layer in network.hidden_layers:
            torch.nn.functional.normalize(layer.weight, out=layer.weight)
