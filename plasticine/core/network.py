"""A module together with all that methods need to know about it."""

from collections.abc import Iterable
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

from plasticine.core.injection import InjectableHead
from plasticine.core.precision import full_precision
from plasticine.core.randomness import drawing_from
from plasticine.core.site import WeightLayer, stored_weight
from plasticine.core.spec import NetworkSpec
from plasticine.core.stages import find_stages
from plasticine.core.tracing import find_wiring
from plasticine.errors import DivergenceError, require

POWER_ITERATIONS = 15
NORMS = (nn.LayerNorm, nn.RMSNorm, nn.GroupNorm, nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d)


class Network(nn.Module):
    """What methods target, by `name` or by `role`.

    Args:
        spec: What to build.
        generator: The stream of the initial weights, which all ranks share.
        encoder: A network whose output this one reads. Calling this one then runs both.

    Attributes:
        body: The module that the spec describes.
        sites: Its hidden blocks, in order.
        layers: Its dense and convolutional layers that train, in order.
        heads: Its output layers. An encoder has none.
        stages: Its modules and their parameters, grouped by layer.
        trainable: Its parameters that train, once a learner has it.
        output_kind: How a change of its output is measured.
    """

    output_kind: Literal["values", "logits", "actions"] = "values"
    encoder: "Network | None"
    trainable: list[nn.Parameter]

    def __init__(
        self, spec: NetworkSpec, generator: torch.Generator, encoder: "Network | None" = None
    ) -> None:
        super().__init__()
        self.spec, self.name, self.role = spec, spec.name, spec.role
        self.labels = spec.labels
        # Not a submodule: its parameters are its own, however many networks read it.
        vars(self)["encoder"] = encoder
        with drawing_from(generator):
            self.body = spec.architecture(spec)
        self._as_built = list(self.body.parameters())
        with torch.random.fork_rng(devices=[]):
            self._inspect()
            for finish in spec.finishers:
                finish(self)
        # Only an update's loss is computed in training mode.
        self.eval()

    def forward(self, inputs: Tensor) -> Tensor:
        return self.from_features(self.encode(inputs))

    def encode(self, inputs: Tensor) -> Tensor:
        return inputs if self.encoder is None else self.encoder(inputs)

    def from_features(self, features: Tensor) -> Tensor:
        """The output for what the encoder gave, so that several networks can share one pass."""
        return self.body(features).float()

    @property
    def path(self) -> list["Network"]:
        """The networks that an input passes through."""
        return [self] if self.encoder is None else [*self.encoder.path, self]

    @property
    def path_parameters(self) -> list[nn.Parameter]:
        return [parameter for network in self.path for parameter in network.trainable]

    @property
    def hidden_layers(self) -> list[WeightLayer]:
        is_linear_model = self.role == "model" and not self.sites
        return [] if is_linear_model else [x for x in self.layers if x not in self.heads]

    @property
    def norms(self) -> list[nn.Module]:
        """Its normalisation layers that have parameters."""
        return [x for x in self.modules() if isinstance(x, NORMS) and list(x.parameters())]

    @property
    def injectable_heads(self) -> list[InjectableHead]:
        return [module for module in self.modules() if isinstance(module, InjectableHead)]

    def unsquashed(self) -> nn.Module:
        """The same modules from input to output layer, without what a policy does after it."""
        return nn.Sequential(*(network.body for network in self.path))

    def checked(self, output: Tensor) -> Tensor:
        """An output from which an action is chosen. Among NaNs, any choice would look valid."""
        if not output.isfinite().all():
            raise DivergenceError(f"{self.name} gave an output that is not finite while acting")
        return output

    def seal(self) -> None:
        """Note the parameters, once a subclass has added its own."""
        self.trainable = [p for p in self.parameters() if p.requires_grad]
        self.stages[-1][self] = list(self.parameters(recurse=False))
        self._initial = {p: p.detach().clone() for p in self.trainable}

    def draw(self, parameters: Iterable[Tensor], generator: torch.Generator) -> list[Tensor]:
        """Fresh values from the distribution that each parameter was first drawn from."""
        parameters = list(parameters)
        wanted = set(parameters)
        fresh: dict[Any, Tensor] = dict(self._initial)
        with drawing_from(generator):
            if getattr(self.body, "layers_draw_themselves", False):
                for layer, own in self._own_parameters.items():
                    if not wanted.isdisjoint(own):
                        fresh.update(zip(own, layer.initializer(layer), strict=False))
            elif wanted:
                # A user's constructor may set weights in any way, so only running it tells.
                rebuilt = self.spec.architecture(self.spec).parameters()
                fresh.update(zip(self._as_built, rebuilt, strict=True))
        return [fresh[parameter].detach().to(parameter) for parameter in parameters]

    @torch.no_grad()
    def settle(self, layers: Iterable[WeightLayer] | None = None) -> None:
        """After a large edit of these layers, or of all, let spectral norm's estimate catch up."""
        for layer in filter(parametrize.is_parametrized, self.layers if layers is None else layers):
            layer.train()
            for _ in range(POWER_ITERATIONS):
                layer.weight  # noqa: B018  Each read in training mode is one iteration.
            layer.train(self.training)

    def _inspect(self) -> None:
        spec, example = self.spec, torch.zeros(2, self.spec.inputs)
        self.body.eval()
        self.stages, layers, heads, output = find_stages(self.body, example)
        shape = getattr(output, "shape", None)
        require(
            shape and shape[:-1] == (2,) and (shape[1] == spec.outputs or not spec.has_head),
            f"{type(self.body).__name__}, as {self.name}, must map a batch of shape "
            f"(n, {spec.inputs}) to one tensor of shape (n, {spec.outputs}), but for n = 2 it "
            f"gave {type(output).__name__ if shape is None else tuple(shape)}",
        )
        self.output_size = output.shape[1]
        self._own_parameters: dict[Any, list[Tensor]] = {
            layer: [p for p in (layer.weight, layer.bias) if p is not None] for layer in layers
        }
        self.layers = [x for x in layers if all(p.requires_grad for p in x.parameters())]
        self.heads = heads if spec.has_head else []
        for head in self.heads if not hasattr(self.body, "layers_draw_themselves") else ():
            head.register_forward_hook(_redo_in_full_precision)
        sites, entries, self._exits = find_wiring(self.body, example)
        self.sites = [site for site in sites if site.layer not in self.heads]
        # A weight that is computed from others, as under weight norm, cannot be written to.
        editable = {x for x in self.layers if isinstance(stored_weight(x), nn.Parameter)}
        for index, site in enumerate(self.sites):
            site.name = f"{self.name}/{index}"
            if not {site.layer, *site.consumers} <= editable:
                site.consumers = []
        if self.encoder is not None:
            self.encoder._feed(entries if set(entries) <= editable else [])

    def _feed(self, entries: list[WeightLayer]) -> None:
        """Its last units can be recycled only if layers alone read them, in every network."""
        for site in self._exits:
            site.consumers = site.consumers + entries if entries else []
        if not entries:
            self._exits = []


def _redo_in_full_precision(layer: nn.Module, arguments: tuple[Tensor], output: Tensor) -> Tensor:
    """For a user's output layer. In bf16, all values near 300 would be one of a few."""
    if output.dtype == torch.float32:
        return output
    with full_precision(output.device):
        return layer.forward(arguments[0].float())
