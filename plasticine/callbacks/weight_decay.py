from plasticine.callbacks.bases import decay
from plasticine.core import Agent, Method, Network
from plasticine.errors import require_positive


class WeightDecay(Method):
    """Decays the weights apart from the gradient, as AdamW does for Simba and BroNet.

    Formula: θ ← (1 − ηλ)θ with each update, where η is the parameter's learning rate.

    Source: Loshchilov and Hutter 2019.

    Departures: It follows the optimizer's step, where AdamW's comes first, and TRAC does not
    scale it. A decay below 1e-6 is saved up over several updates, so that float32 keeps it.

    Args:
        strength: λ.
    """

    def __init__(self, strength: float = 0.01, targets: str | list[str] = "all") -> None:
        super().__init__(targets)
        require_positive(self.name, strength=strength)
        self.strength = strength

    def after_update(self, agent: Agent, network: Network) -> None:
        decay(agent.learner_of(network), network.trainable, self.strength)
