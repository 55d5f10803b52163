from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from torch.optim import Optimizer

from plasticine import optim
from plasticine.core import Agent, Method, Network
from plasticine.core.method import Auto
from plasticine.errors import require, require_positive


class TRAC(Method):
    """Learns how far from their initial values the weights should be.

    Formula: θ ← θ_ref + max(S, 0)·(Δ + u), where u is the base optimizer's change and online tuners
    learn S. Each of the algorithm's optimizers has an S of its own, logged as `trac_scale`, with
    its minimum since the previous row as `trac_scale_min`.

    Source: Muppidi et al. 2024.

    Departures: An exact erfi; it cannot freeze in float32, or for good once S ≤ 0; other methods'
    edits move θ_ref. With TD3 and SAC, which do not learn under the published form, it acts on the
    actor alone and S is at most 1. With PQN, S has that limit and starts near 0.01.

    Args:
        betas: The discount of each tuner.
        initial_scale: The size of a tuner's first output. `auto` is 0.01 with PQN, otherwise 1e-8.
        targets: `auto` is `actor` with TD3 and SAC, otherwise `all`.
        max_scale: The upper limit of S. `auto` is 1 with TD3, SAC and PQN, otherwise null. An
            explicit null selects the published form: no limit, and no departure for any `auto`.
    """

    published_defaults: ClassVar = {"initial_scale": 1e-8, "targets": "all", "max_scale": None}
    algorithm_defaults: ClassVar = {
        "TD3": {"targets": "actor", "max_scale": 1.0},
        "SAC": {"targets": "actor", "max_scale": 1.0},
        "PQN": {"initial_scale": 0.01, "max_scale": 1.0},
    }

    def __init__(
        self,
        betas: Sequence[float] = (0.9, 0.99, 0.999, 0.9999, 0.99999, 0.999999),
        initial_scale: float | Auto = "auto",
        targets: str | list[str] = "auto",
        max_scale: float | Auto | None = "auto",
    ) -> None:
        super().__init__(targets)
        require(
            betas and all(0 < beta <= 1 for beta in betas),
            f"TRAC.betas must be one or more numbers in (0, 1], not {list(betas)}",
        )
        self.betas = betas
        self.initial_scale: float = self.resolve_auto("initial_scale", initial_scale)
        require_positive("TRAC", initial_scale=self.initial_scale)
        self.max_scale: float | None = self.resolve_auto("max_scale", max_scale)
        self._is_published_form = max_scale is None
        self._validate_scales()
        self._optimizers: dict[str, optim.TRAC] = {}

    def get_algorithm_defaults(self, agent: Agent) -> Mapping[str, Any]:
        return {} if self._is_published_form else super().get_algorithm_defaults(agent)

    def on_build(self, agent: Agent) -> None:
        self._validate_scales()

    def wrap_optimizer(self, optimizer: Optimizer, networks: list[Network]) -> Optimizer:
        parameters = [parameter for network in networks for parameter in network.trainable]
        wrapped = optim.TRAC(
            optimizer, self.betas, self.initial_scale, params=parameters, max_scale=self.max_scale
        )
        self._optimizers |= {network.name: wrapped for network in networks}
        return wrapped

    def after_update(self, agent: Agent, network: Network) -> None:
        # S can fall and recover between two rows, as after a task switch.
        scale = self._optimizers[network.name].scale
        self.state[network.name] = min(scale, self.state.get(network.name, scale))

    def after_batch(self, agent: Agent) -> None:
        if agent.logs_losses:
            for name, optimizer in self._optimizers.items():
                agent.log(f"plasticity/{name}/trac_scale", optimizer.scale)
                agent.log(
                    f"plasticity/{name}/trac_scale_min", self.state.pop(name, optimizer.scale)
                )

    def _validate_scales(self) -> None:
        require(
            self.max_scale is None or self.max_scale > self.initial_scale,
            f"TRAC.max_scale={self.max_scale} must exceed TRAC.initial_scale={self.initial_scale}",
        )
