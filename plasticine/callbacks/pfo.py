import torch
from torch import Tensor
from torch.nn.functional import mse_loss

from plasticine.core import Agent, Method, Network, watching
from plasticine.errors import require, require_positive
from plasticine.functional import substituted


class PFO(Method):
    """Proximal feature optimisation: keeps features near those that collected the rollout.

    Formula: λ·mean((z − z_old)²) over the minibatch and the units, where z is the last hidden
    pre-activation.

    Source: Moalla et al. 2024.

    Args:
        strength: λ. The authors use 1 for Atari and tanh networks, and 10 for ReLU on MuJoCo.
    """

    def __init__(self, strength: float = 1.0, targets: str | list[str] = "actor") -> None:
        super().__init__(targets)
        require_positive(self.name, strength=strength)
        self.strength = strength
        self._at_collection: dict[Network, list[Tensor]] = {}

    def obstacle(self, network: Network) -> str | None:
        return None if any(part.sites for part in network.path) else "has no hidden layer"

    def on_build(self, agent: Agent) -> None:
        require(
            agent.on_policy,
            f"trainer.callbacks: PFO compares with the weights that collected a rollout, and "
            f"{type(agent).__name__} learns from replay instead",
        )
        steps = agent.stream.total_steps
        require(
            agent.updates_within(steps) > agent.stream.batch_sizes_within(steps).total(),
            f"trainer.callbacks: PFO would have no effect, because this {type(agent).__name__} has "
            "only one update for each batch, before which nothing has moved. On rollouts, raise "
            "model.epochs.",
        )

    def on_new_objective(self, agent: Agent) -> None:
        for network in self.networks:
            self._at_collection[network] = [tensor.clone() for tensor in _weights(network)]

    def watches(self, network: Network) -> bool:
        return True

    def loss_term(self, agent: Agent, network: Network, loss: Tensor) -> Tensor:
        now = agent.training_passes[network]
        old_weights = substituted(_weights(network), self._at_collection[network])
        with torch.no_grad(), old_weights, watching(network) as then:
            network(now.inputs)
        last = next(reversed(then.preactivations))
        return self.strength * mse_loss(
            now.preactivations[last].float(), then.preactivations[last].float()
        )


def _weights(network: Network) -> list[Tensor]:
    """With the buffers, since spectral norm's estimates move during a rollout's updates too."""
    return [*network.path_parameters, *(b for part in network.path for b in part.buffers())]
