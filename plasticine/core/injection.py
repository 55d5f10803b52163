"""A head that plasticity can be injected into: Nikishin et al. 2023."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from typing import Any, Self

from torch import Tensor, nn

from plasticine.core.site import Site


class InjectableHead(nn.Module):
    """Computes h_old(z) + h_new(z) − h_copy(z), for any number of injections.

    The head that trains is always the same module, so an optimizer never gains or loses a
    parameter. The frozen ones hold their weights as buffers, and grow back when a state is loaded.
    """

    def __init__(self, head: nn.Module) -> None:
        super().__init__()
        self.head = head
        self.frozen = nn.ModuleList()

    def forward(self, features: Tensor) -> Tensor:
        first, *later = (head(features) for head in (*self.frozen, self.head))
        # In this order the output is the same, to the bit, just after an injection.
        for copy, trained in zip(later[::2], later[1::2], strict=True):
            first = first + (trained - copy)
        return first

    @property
    def injections(self) -> int:
        return len(self.frozen) // 2

    @contextmanager
    def injecting(self) -> Iterator[nn.Module]:
        """Redraw the head's weights inside this block, and clear their optimizer state."""
        self._freeze()
        yield self.head
        self._freeze()

    def train(self, mode: bool = True) -> Self:
        super().train(mode).frozen.eval()
        return self

    def drop_frozen(self) -> None:
        del self.frozen[:]

    def frozen_consumers(self, site: Site) -> list[Any]:
        """The frozen layers that read a site from before the head."""
        names = {module: name for name, module in self.head.named_modules()}
        shared = [names[x] for x in site.consumers if x in names and site.layer not in names]
        return [head.get_submodule(name) for head in self.frozen for name in shared]

    def _freeze(self) -> None:
        copy = deepcopy(self.head).eval()
        for module in copy.modules():
            for name, parameter in list(module.named_parameters(recurse=False)):
                delattr(module, name)
                module.register_buffer(name, parameter.detach())
        self.frozen.append(copy)

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *rest: Any) -> None:
        start = f"{prefix}frozen."
        saved = {key.removeprefix(start).split(".")[0] for key in state if key.startswith(start)}
        self.drop_frozen()
        for _ in saved:
            self._freeze()
        super()._load_from_state_dict(state, prefix, *rest)
