"""The one way to redraw weights, so that no optimizer undoes or distorts the edit."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn

from plasticine.core.network import Network
from plasticine.core.site import Site, stored_weight

if TYPE_CHECKING:
    from plasticine.core.agent import Agent


@torch.no_grad()
def overwrite(agent: Agent, parameter: Tensor, values: Tensor | float, mask: Tensor) -> None:
    """Set the masked entries of a parameter, and make the optimizer treat them as new.

    `values` and `mask` broadcast to the parameter's shape. Target networks are left alone.
    """
    mask = mask.to(parameter.device).expand_as(parameter)
    parameter.copy_(torch.where(mask, torch.as_tensor(values).to(parameter), parameter))
    for learner in agent.learners:
        learner.reset_optimizer_entries(parameter, mask)


@torch.no_grad()
def redraw(
    agent: Agent, network: Network, parameters: Sequence[nn.Parameter], generator: torch.Generator
) -> None:
    """Give whole parameters fresh values, in the target too, and clear their optimizer state."""
    fresh = dict(zip(parameters, network.draw(parameters, generator), strict=True))
    for copy in agent.copies_of(network):
        for parameter, counterpart in zip(network.trainable, copy.trainable, strict=True):
            if parameter in fresh:
                counterpart.copy_(fresh[parameter])
        pairs = zip(network.layers, copy.layers, strict=True)
        copy.settle(twin for layer, twin in pairs if any(p in fresh for p in layer.parameters()))
    agent.learner_of(network).reset_optimizer(parameters)


@contextmanager
def keeping_constraints(agent: Agent) -> Iterator[None]:
    """Afterwards, project each network or target whose weights changed, and settle its norms."""
    copies = [copy for network in agent.networks for copy in agent.copies_of(network)]
    before = [[parameter.clone() for parameter in copy.trainable] for copy in copies]
    yield
    for copy, earlier in zip(copies, before, strict=True):
        if not all(map(torch.equal, copy.trainable, earlier)):
            for method in agent.methods:
                if any(network.name == copy.name for network in method.networks):
                    method.project(copy)
            copy.settle()


def forget_statistics(modules: Iterable[nn.Module]) -> None:
    """Running statistics, such as BatchNorm's, describe the weights from before a redraw."""
    for module in modules:
        if callable(reset := getattr(module, "reset_running_stats", None)):
            reset()


def reset_units(agent: Agent, chosen: Mapping[Site, Tensor], generator: torch.Generator) -> None:
    """Give units fresh incoming weights and cut their outgoing ones (Sokar et al. 2023).

    Args:
        agent: The agent whose networks have these sites.
        chosen: For each site, a mask over its units.
        generator: A stream that all ranks share.
    """
    chosen = {site: units for site, units in chosen.items() if units.any()}
    for network in agent.networks:
        sites = (site for site in network.sites if site in chosen)
        rows = {p: chosen[s] for s in sites for p in s.parameters() if p is not s.layer.bias}
        for parameter, values in zip(rows, network.draw(rows, generator), strict=True):
            overwrite(agent, parameter, values, rows[parameter].view(-1, *[1] * (values.ndim - 1)))
    # Only now, or redrawing a later layer would reconnect the units reset in an earlier one.
    for site, units in chosen.items():
        if site.layer.bias is not None:
            overwrite(agent, site.layer.bias, 0.0, units)
        for norm in site.between:
            for name, start in (("running_mean", 0), ("running_var", 1)):
                if (statistic := getattr(norm, name, None)) is not None:
                    statistic.masked_fill_(units.to(statistic.device), start)
        heads = (head for each in agent.networks for head in each.injectable_heads)
        for consumer in [*site.consumers, *(x for h in heads for x in h.frozen_consumers(site))]:
            weight = stored_weight(consumer)
            outgoing = torch.zeros(weight.shape, dtype=torch.bool, device=units.device)
            site.by_unit(outgoing)[:, :, units] = True
            # A noisy layer has a deviation for each weight, through which the unit would act.
            for each in {weight, *(p for p in consumer.parameters() if p.shape == weight.shape)}:
                overwrite(agent, each, 0.0, outgoing)
