"""A network before it is built. Architecture methods edit this, so they need no surgery."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from torch import Tensor, nn

from plasticine.core.site import WeightLayer
from plasticine.errors import require

if TYPE_CHECKING:
    from plasticine.core.network import Network

Initializer = Callable[[WeightLayer], tuple[Tensor, Tensor]]
"""Draws a fresh weight and bias for a layer, on the CPU, and leaves the layer as it is."""


@dataclass
class NetworkSpec:
    """Each hidden block is layer → norm → activation → output norm.

    Attributes:
        role: `actor`, `critic`, `encoder` or `model`. Only the first two have an output layer.
        observations: How many of the inputs, from the first, are the agent's observation.
        architecture: Makes the module from this spec, with PyTorch's global generator.
        widths: The number of units in each hidden block.
        norm, output_norm: Each makes its part for a given number of inputs.
        bias: Whether hidden layers have one.
        standardized: Whether the algorithm has standardised the observation already.
        also: Another role that it answers to. A network that both values and chooses has two.
        image: Channels, height and width, if its inputs are laid out as an image.
        is_mlp: If not, `widths` are channels or unused, and no other dense architecture fits.
        finishers: Edit the built network, before it is copied or given to an optimizer.
        overridden: For each setting of the algorithm that no longer applies, the method to blame.
    """

    name: str
    role: str
    inputs: int
    outputs: int
    observations: int
    architecture: Callable[[NetworkSpec], nn.Module]
    widths: list[int]
    activation: Callable[[], nn.Module]
    hidden_initializer: Initializer
    head_initializer: Initializer
    norm: Callable[[int], nn.Module] | None = None
    output_norm: Callable[[int], nn.Module] | None = None
    bias: bool = True
    standardized: bool = False
    also: str | None = None
    image: tuple[int, int, int] | None = None
    is_mlp: bool = True
    finishers: list[Callable[[Network], None]] = field(default_factory=list)
    overridden: dict[str, str] = field(default_factory=dict)
    _claims: dict[str, str] = field(default_factory=dict, init=False, repr=False)

    def __deepcopy__(self, memo: object) -> NetworkSpec:
        # Copies of a network share it, or each would copy the methods that its functions belong to.
        return self

    @property
    def has_head(self) -> bool:
        return self.role not in ("encoder", "model")

    @property
    def labels(self) -> list[str]:
        """The targets that select it, beside `all`."""
        return list(dict.fromkeys(filter(None, [self.role, self.also, self.name])))

    def claim(self, slot: str, claimant: object, overrides: Sequence[str] | str = ()) -> None:
        """Take a slot, such as "normalisation", that only one method may fill.

        `overrides` names the algorithm's settings that then have no effect on this network.
        """
        name = type(claimant).__name__
        require(
            slot not in self._claims,
            f"trainer.callbacks: {self._claims.get(slot)} and {name} both set the {slot} of "
            f"{self.name}. Remove one, or give them different targets.",
        )
        self._claims[slot] = name
        settings = [overrides] if isinstance(overrides, str) else overrides
        self.overridden.update(dict.fromkeys(settings, name))

    def claimant(self, slot: str) -> str | None:
        return self._claims.get(slot)
