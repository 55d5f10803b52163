"""Finding the sites of an ordinary module in the graph of its forward pass."""

import re
from collections.abc import Callable
from contextlib import ExitStack
from functools import cache, partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, fx, nn

from plasticine.core.site import Replay, Site, WeightLayer, stored_weight
from plasticine.errors import ConfigError, require

# Names of modules, functions and methods alike: in lower case, without underscores.
ACTIVATION = re.compile(
    r"(leaky|p|r)?relu6?|[cgs]?elu|silu|mish|softplus|softsign|sin|(hard)?(tanh|sigmoid|swish)"
)
DROPOUT = re.compile(r"(alpha)?dropout(\dd)?")
KEEPS_UNITS = re.compile(
    DROPOUT.pattern + r"|\w*pool\dd|\w*norm(\dd)?|normalize|identity|contiguous|clone|float"
)
MAY_FLATTEN = re.compile(r"flatten|view|reshape|squeeze")
SUM = re.compile(r"i?add|i?sub")
JOIN = re.compile(r"cat|concat|output")
HOW_TO_DECLARE = (
    "Give the module a method `sites(self)` that returns, for each hidden layer, "
    "`plasticine.core.Site(layer, activation, consumers=[the layers that read it])`."
)


class Wiring(NamedTuple):
    """A module's sites, and how it can be joined to another.

    Attributes:
        entries: The layers that read the input, if nothing else does.
        exits: The sites that nothing reads but the module's output.
    """

    sites: list[Site]
    entries: list[WeightLayer]
    exits: list[Site]


def find_sites(module: nn.Module, example: Tensor) -> list[Site]:
    """The hidden blocks of a module in evaluation mode, as it declares them or else by tracing."""
    return find_wiring(module, example).sites


def find_wiring(module: nn.Module, example: Tensor) -> Wiring:
    if callable(declared := getattr(module, "sites", None)):
        sites, source = declared(), f"{type(module).__name__}.sites()"
        require(
            isinstance(sites, list | tuple) and all(_is_site(site, module) for site in sites),
            f"{source} must return a list of Site, whose layers and consumers are the module's own "
            "dense or convolutional layers",
        )
        for site, problem in _misfits(module, example, list(sites)).items():
            raise ConfigError(f"{source}: in site {sites.index(site)}, {problem}")
        return Wiring(list(sites), [], [])
    try:
        wiring = _Graph(module, example).wiring()
        misfits = _misfits(module, example, wiring.sites)
    except Exception as error:
        reason = str(error).strip().partition("\n")[0].rstrip(".")
        raise ConfigError(
            f"the hidden layers of {type(module).__name__} cannot be found by tracing: {reason}. "
            + HOW_TO_DECLARE
        ) from error
    for site in misfits:
        site.consumers = []
    return wiring._replace(exits=[site for site in wiring.exits if site not in misfits])


def _is_site(site: object, module: nn.Module) -> bool:
    own = [part for part in module.modules() if isinstance(part, WeightLayer)]
    return isinstance(site, Site) and all(x in own for x in (site.layer, *site.consumers))


@torch.no_grad()
def _misfits(module: nn.Module, example: Tensor, sites: list[Site]) -> dict[Site, str]:
    """The sites whose shapes are not what a unit reset assumes, and why."""
    seen: dict[Site, Tensor] = {}
    with ExitStack() as hooks:
        for site in sites:
            hooks.enter_context(site.watch(partial(seen.__setitem__, site)))
        module(example.clone())
    problems = {}
    for site in sites:
        width, value = site.units * site.fold, seen.get(site)
        own = [p for part in site.between for p in part.parameters()]
        if value is None:
            problems[site] = "the forward pass does not call the layer"
        elif site.activate(value).shape[1] != width:
            problems[site] = f"the activation does not have units × fold = {width} outputs"
        elif any(p.shape not in ((site.units,), value.shape[1:]) for p in own):
            problems[site] = "a module between layer and activation has parameters not by unit"
        elif any(stored_weight(consumer).shape[1] % width for consumer in site.consumers):
            problems[site] = f"a consumer does not read the {width} outputs"
    return problems


class _Tracer(fx.Tracer):
    def is_leaf_module(self, module: nn.Module, name: str) -> bool:
        marked = hasattr(module, "fold") or hasattr(module, "keeps_units")
        return marked or isinstance(module, WeightLayer) or super().is_leaf_module(module, name)


class _Graph:
    def __init__(self, module: nn.Module, example: Tensor) -> None:
        # Wrapped, so that optional arguments of its forward pass keep their defaults.
        self._root = nn.Sequential(module)
        graph = _Tracer().trace(self._root)
        self._nodes = list(graph.nodes)
        for index, node in enumerate(self._nodes):
            # After a bare `x.relu_()`, what reads x reads the result.
            if self._is_in_place(node):
                for later in self._nodes[index + 1 :]:
                    later.replace_input_with(node.all_input_nodes[0], node)
        run = fx.Interpreter(self._root, garbage_collect_values=False, graph=graph)
        with torch.no_grad():
            run.run(example.clone())
        self._shapes = {n: value.shape for n, value in run.env.items() if torch.is_tensor(value)}
        self._layers = [node for node in self._nodes if isinstance(self._module(node), WeightLayer)]

    def wiring(self) -> Wiring:
        for node in self._layers:
            self._require_plain(node)
        sites, exits = [], []
        for node in filter(self._is_activation, self._nodes):
            readers = self._readers(node)
            if site := self._site(node):
                sites.append(site)
                if not site.on_stream:
                    site.consumers = self._as_consumers(readers)
                    exits += [site] * all(reader.op == "output" for reader in readers)
        return Wiring(sites, self._as_consumers(self._readers(self._nodes[0])), exits)

    def _require_plain(self, layer: fx.Node) -> None:
        """Better to refuse than to leave units out of the metrics unnoticed."""
        path = str(layer.target).removeprefix("0.")
        if self._calls(layer) > 1:
            raise ValueError(f"{path} is called more than once")
        if isinstance(self._module(layer), nn.Linear) and len(self._shapes[layer]) != 2:
            raise ValueError(f"the units of {path} are not along dimension 1")
        for reader in self._readers(layer):
            name = self._name(reader)
            known = self._is_activation(reader) or SUM.fullmatch(name) or JOIN.fullmatch(name)
            if not (known or reader in self._layers) and self._reaches_layer(reader):
                raise ValueError(f"{path} is followed by {name}, not a known activation")

    def _site(self, node: fx.Node) -> Site | None:
        activation = self._module(node) or self._as_function(node)
        fold = getattr(activation, "fold", 1)
        between: list[Any] = []
        value = source = node.all_input_nodes[0]
        while self._keeps_units(source) and len(self._users(source)) == 1:
            if source is value and self._flattens(source) and not self._has_parameters(node):
                # Before the flatten, a unit is still a channel.
                value = source.all_input_nodes[0]
            elif self._calls(source) == 1:
                between.insert(0, self._module(source))
            source = source.all_input_nodes[0]
        replay = None if self._calls(value) == 1 else self._replay(value, node)
        if source in self._layers and len(self._users(source)) == 1:
            return Site(self._module(source), activation, [], between, fold, replay=replay)
        if earlier := [n for n in self._layers if self._nodes.index(n) < self._nodes.index(node)]:
            layer = self._module(earlier[-1])
            return Site(
                layer, activation, fold=fold, on_stream=True, replay=self._replay(value, node)
            )
        return None

    def _replay(self, value: fx.Node, activation: fx.Node) -> Replay:
        """Go back from a value to the nearest modules that are called once, and so take hooks."""
        graph, sources = fx.Graph(), list[Any]()

        @cache
        def copy(node: fx.Node) -> fx.Node:
            readers = [n for n in node.users if self._calls(n) == 1 and n.args[:1] == (node,)]
            passed = [n for n in readers if self._nodes.index(n) <= self._nodes.index(activation)]
            if self._calls(node) == 1:
                sources.append((self._module(node), "output"))
            elif passed:
                sources.append((self._module(passed[0]), "input"))
            elif node.op == "placeholder":
                sources.append((self._root[0], "input"))
            elif DROPOUT.fullmatch(self._name(node)):
                # Watching must draw no random numbers.
                return copy(node.all_input_nodes[0])
            else:
                return graph.node_copy(node, copy)
            return graph.placeholder(node.name)

        graph.output(copy(value))
        return Replay(sources, fx.GraphModule(self._root, graph))

    def _readers(self, node: fx.Node) -> list[fx.Node]:
        """What uses a node's value, looking past all that keeps each unit in its place."""
        users = self._users(node)
        return [r for u in users for r in (self._readers(u) if self._keeps_units(u) else [u])]

    def _as_consumers(self, readers: list[fx.Node]) -> list[WeightLayer]:
        layers = [self._module(reader) for reader in readers if reader in self._layers]
        simple = len(layers) == len(readers) and all(getattr(x, "groups", 1) == 1 for x in layers)
        return layers if simple else []

    def _keeps_units(self, node: fx.Node) -> bool:
        tensors = [source for source in node.all_input_nodes if source in self._shapes]
        if len(tensors) != 1 or node not in self._shapes or node.op == "output":
            return False
        before, after, name = self._shapes[tensors[0]], self._shapes[node], self._name(node)
        if self._flattens(node):
            return len(after) == 2 and after[0] == before[0]
        listed: object = KEEPS_UNITS.fullmatch(name) or SUM.fullmatch(name)
        if name == "mean":
            # Shapes alone cannot tell, where there are as many channels as rows.
            axes: Any = node.args[1] if len(node.args) > 1 else node.kwargs.get("dim", 0)
            listed = (torch.tensor(axes) % len(before) > 1).all()
        return bool(listed or hasattr(self._module(node), "keeps_units")) and (
            before[:2] == after[:2]
        )

    def _flattens(self, node: fx.Node) -> bool:
        return bool(MAY_FLATTEN.fullmatch(self._name(node)))

    def _has_parameters(self, node: fx.Node) -> bool:
        return node.op == "call_module" and bool(list(self._module(node).parameters()))

    def _is_in_place(self, node: fx.Node) -> bool:
        flagged = node.kwargs.get("inplace") or getattr(self._module(node), "inplace", False)
        name = str(getattr(node.target, "__name__", node.target))
        by_name = node.op in ("call_method", "call_function") and name.endswith("_")
        return bool(flagged) or (by_name and name not in ("and_", "or_"))

    def _is_activation(self, node: fx.Node) -> bool:
        return hasattr(self._module(node), "fold") or bool(ACTIVATION.fullmatch(self._name(node)))

    def _reaches_layer(self, node: fx.Node) -> bool:
        reached = {node}
        for later in self._nodes:
            if reached.intersection(later.all_input_nodes):
                reached.add(later)
        return bool(reached.intersection(self._layers))

    def _users(self, node: fx.Node) -> list[fx.Node]:
        """Those that take the values, not only the shape."""
        asks = ("size", "getattr", "dim")
        return [user for user in node.users if user in self._shapes or self._name(user) not in asks]

    def _calls(self, node: fx.Node) -> int:
        """How often the node's module is called; 0 for a function."""
        module = self._module(node)
        return 0 if module is None else sum(self._module(n) is module for n in self._nodes)

    def _module(self, node: fx.Node) -> Any:
        return self._root.get_submodule(str(node.target)) if node.op == "call_module" else None

    def _name(self, node: fx.Node) -> str:
        if node.op in ("placeholder", "get_attr"):
            return node.op
        named = type(self._module(node)) if node.op == "call_module" else node.target
        return str(getattr(named, "__name__", named)).lower().replace("_", "")

    def _as_function(self, node: fx.Node) -> Callable[[Tensor], Tensor]:
        if len(node.all_input_nodes) > 1:
            raise ValueError(f"{self._name(node)} takes more than one tensor")
        function = getattr(Tensor, node.target) if isinstance(node.target, str) else node.target
        return partial(_call, function, node.args[1:], dict(node.kwargs))


def _call(function: Any, arguments: tuple[Any, ...], options: dict[str, Any], x: Tensor) -> Tensor:
    return function(x, *arguments, **options)
