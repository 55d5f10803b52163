from collections.abc import Sequence

from torch import Tensor

from plasticine import functional
from plasticine.core import Agent, Metric, Network, Site, probe
from plasticine.core.metric import Values
from plasticine.errors import require_fraction


class PlasticityMetrics(Metric):
    """Ten measures of units, features, weights and gradients.

    Formula: `dormant_ratio`, `active_fraction`, `stable_rank`, `effective_rank`, `feature_norm`,
    `feature_variance`, `weight_magnitude`, `weight_difference`, `gradient_norm`, `policy_entropy`.

    Source: Yuan et al. 2025, Appendix F.

    Departures: Entropy is exact, not sampled.

    Args:
        samples: How many inputs the activations are measured on. It bounds both ranks.
        dormant_threshold: A unit is dormant if its mean |activation| is at most this share of its
            layer's.
        per_layer: Whether each hidden layer is also logged on its own.
    """

    log_name = "metrics"

    def __init__(
        self,
        every: int | None = 10_000,
        samples: int = 1024,
        dormant_threshold: float = 0.025,
        per_layer: bool = False,
        targets: str | list[str] = "all",
    ) -> None:
        super().__init__(every, samples, targets)
        require_fraction(self.name, dormant_threshold=dormant_threshold)
        self.dormant_threshold, self.per_layer = dormant_threshold, per_layer

    def on_build(self, agent: Agent) -> None:
        self.require_hidden_layers("per_layer", "dormant_threshold")

    def on_task_start(self, agent: Agent) -> None:
        for network in self.networks:
            self.state[network.name] = [p.detach().clone() for p in network.trainable]

    def measure(self, agent: Agent, network: Network, inputs: Tensor) -> Values:
        seen = probe(network, inputs)
        outputs = {site: seen.activation(site) for site in network.sites}
        values = {
            **of_units(outputs, self.dormant_threshold),
            **of_features(seen.features),
            **self._of_weights(agent, network, network.trainable),
            "policy_entropy": agent.policy_entropy(network, inputs),
        }
        for index, (site, output) in enumerate(outputs.items() if self.per_layer else ()):
            own = {
                **of_units({site: output}, self.dormant_threshold),
                **of_features(output.flatten(1)),
                **self._of_weights(agent, network, site.parameters()),
            }
            values |= {f"{index}/{name}": value for name, value in own.items()}
        return values

    def _of_weights(self, agent: Agent, network: Network, parameters: Sequence[Tensor]) -> Values:
        if not parameters:
            return {}
        at_task_start = dict[Tensor, Tensor](
            zip(network.trainable, self.state[network.name], strict=True)
        )
        earlier = [at_task_start[parameter] for parameter in parameters]
        return {
            "weight_magnitude": functional.weight_magnitude(parameters),
            "weight_difference": functional.weight_difference(parameters, earlier),
            "gradient_norm": agent.learner_of(network).gradient_norm(parameters),
        }


def of_units(outputs: dict[Site, Tensor], dormant_threshold: float) -> Values:
    if not outputs:
        return {}
    layers, folds = list(outputs.values()), [site.fold for site in outputs]
    return {
        "dormant_ratio": functional.dormant_ratio(layers, dormant_threshold, folds),
        "active_fraction": functional.active_fraction(layers),
    }


def of_features(features: Tensor) -> Values:
    return {
        "stable_rank": functional.stable_rank(features),
        "effective_rank": functional.effective_rank(features),
        "feature_norm": functional.feature_norm(features),
        "feature_variance": functional.feature_variance(features),
    }
