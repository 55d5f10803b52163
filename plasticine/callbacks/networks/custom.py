from collections.abc import Callable

import torch
from torch import nn
from torch.nn.parameter import is_lazy

from plasticine.core import ConfigError, Method, NetworkSpec
from plasticine.core.randomness import drawing_from
from plasticine.errors import require

SLOTS: dict[str, str | tuple[()]] = {
    "architecture": "hidden",
    "activation": "activation",
    "initialiser": "init",
    "normalisation": (),
    "normalisation of outputs": (),
}
"""What the module decides for itself, and the algorithm's setting for each."""


class CustomNetwork(Method):
    """Uses a module of your own in place of the algorithm's MLP.

    Args:
        network: A class whose first two arguments are the numbers of inputs and of outputs.
            It is called again for each redraw, so it must not seed PyTorch's generator.
    """

    def __init__(
        self, network: Callable[[int, int], nn.Module], targets: str | list[str] = "all"
    ) -> None:
        super().__init__(targets)
        self.network = network

    def edit_spec(self, spec: NetworkSpec) -> None:
        for slot, setting in SLOTS.items():
            spec.claim(slot, self, overrides=setting)
        self._try_out(spec)
        spec.architecture = self._build

    def describe(self) -> str:
        return super().describe().replace(self.name, type(self.networks[0].body).__name__, 1)

    def _build(self, spec: NetworkSpec) -> nn.Module:
        module = self.network(spec.inputs, spec.outputs)
        if isinstance(module, nn.Module) and any(map(is_lazy, module.parameters())):
            # Lazy layers draw their weights in their first pass.
            with torch.no_grad():
                module.eval()(torch.zeros(2, spec.inputs))
        return module

    def _try_out(self, spec: NetworkSpec) -> None:
        """Twin critics, seeds and redraws all rely on each call giving new weights."""
        setting, generator = f"{self.name}.network", torch.Generator()
        seed = generator.initial_seed()
        with drawing_from(generator), torch.no_grad():
            try:
                first, second = self._build(spec), self._build(spec)
                if not isinstance(first, nn.Module):
                    raise TypeError(f"{type(first).__name__} is not an nn.Module")
            except Exception as error:
                raise ConfigError(
                    f"{setting} must build {spec.name} when called with its numbers of inputs and "
                    f"outputs, ({spec.inputs}, {spec.outputs}): {error}"
                ) from error
            name = f"{type(first).__name__}, as {spec.name},"
            try:
                first.eval()(torch.zeros(2, spec.inputs))
            except Exception as error:
                raise ConfigError(
                    f"{name} must take a batch of shape (n, {spec.inputs}): {error}"
                ) from error
        trained = {parameter for parameter in first.parameters() if parameter.requires_grad}
        require(trained, f"{name} has no parameter that trains")
        require(
            trained.isdisjoint(second.parameters()),
            f"{setting} must make new layers at each call, not return the same ones",
        )
        require(
            generator.initial_seed() == seed,
            f"{name} seeds PyTorch's generator, so every seed, twin and redraw would get the same "
            "weights. Remove its call to torch.manual_seed.",
        )
