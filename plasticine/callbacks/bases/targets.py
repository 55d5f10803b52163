"""Methods that apply only to some networks."""

from plasticine.core import Method, Network


class OnHiddenLayers(Method):
    """A method that has nothing to do on a network that is only an output layer."""

    def obstacle(self, network: Network) -> str | None:
        return None if network.hidden_layers else "has no hidden layer"


class OnOutputs(Method):
    """A method that has nothing to do on an encoder."""

    def obstacle(self, network: Network) -> str | None:
        return None if network.heads else "has no outputs of its own"
