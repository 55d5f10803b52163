"""Each layer of a checkpoint beside the same layer of the network that the run began with."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, cast

import pandas as pd
import torch
from torch import Tensor

from plasticine.analysis.restore import initial_agent, restore
from plasticine.callbacks import PlasticityMetrics, PlasticityProbe
from plasticine.callbacks.metrics.plasticity import of_features, of_units
from plasticine.callbacks.metrics.probe import copy_with
from plasticine.core import Agent, Network, Site, measuring, probe
from plasticine.core.randomness import derive_seed, side_work
from plasticine.data import TaskStream
from plasticine.errors import require, require_non_negative, require_positive
from plasticine.functional import weight_magnitude
from plasticine.run import checkpoints
from plasticine.run.arithmetic import arithmetic
from plasticine.run.folder import RunFolder

MEASURES = ("dormant_ratio", "effective_rank", "stable_rank", "weight_magnitude")
PROBE_BATCH = 256

Row = dict[str, Any]


def diagnose(
    folder: RunFolder, step: int | None, samples: int, probe_updates: int, probe_repeats: int
) -> pd.DataFrame:
    require_positive("", samples=samples, probe_updates=probe_updates)
    require_non_negative("", probe_repeats=probe_repeats)
    checkpoint = checkpoints.read(folder.checkpoints, step)
    agent = initial_agent(folder)
    initial = {n: [p.detach().clone() for p in n.path_parameters] for n in agent.networks}
    restore(agent, checkpoint)
    own_metrics = (each for each in agent.methods if isinstance(each, PlasticityMetrics))
    threshold = next(own_metrics, PlasticityMetrics()).dormant_threshold
    rows, seed = [], derive_seed(agent.stream.seed, "diagnosis")
    with side_work(seed), arithmetic(folder.settings()["threads"]), measuring(agent.device):
        for network, inputs in _inputs(agent, samples, seed).items():
            now = _layers(network, inputs, threshold)
            before = _layers(copy_with(network, initial[network]), inputs, threshold)
            rows += [_compared(network, *pair) for pair in zip(now, before, strict=True)]
            if probe_repeats and network.heads:
                batch = min(PROBE_BATCH, len(inputs))
                fits = PlasticityProbe(None, len(inputs), batch, probe_updates, probe_repeats)
                fits.state[network.name] = initial[network]
                found = fits.measure(agent, network, inputs)
                rows[-1]["probe_plasticity"] = found["probe_plasticity"]
                rows[-1]["initial_probe_plasticity"] = found["probe_initial_plasticity"]
    table = pd.DataFrame(rows).astype({"units": "Int64"})
    table.attrs = {"step": agent.clock.steps, "samples": min(samples, agent.inputs_held)}
    return table


def _inputs(agent: Agent, samples: int, seed: int) -> dict[Network, Tensor]:
    stream = cast(TaskStream, agent.stream)
    if agent.learns_labels:
        stream.open_task(agent.clock.switches)
    require(agent.inputs_held, "the checkpoint holds a model alone, and no inputs to measure on")
    inputs = agent.sample_inputs(samples, torch.Generator().manual_seed(seed))
    return {network: inputs[network] for network in agent.networks}


def _layers(network: Network, inputs: Tensor, threshold: float) -> Iterator[Row]:
    """Each hidden layer, the output layer, and the whole network."""
    seen = probe(network, inputs)
    outputs = {site: seen.activation(site) for site in network.sites}

    def row(name: str, own: Mapping[Site, Tensor], weights: Sequence[Tensor]) -> Row:
        size = {"units": sum(site.units for site in own) or None, **of_units(dict(own), threshold)}
        magnitude = weight_magnitude(weights) if weights else None
        return {"layer": name, **size, "weight_magnitude": magnitude}

    for index, (site, output) in enumerate(outputs.items()):
        yield {
            **row(str(index), {site: output}, site.parameters()),
            **of_features(output.flatten(1)),
        }
    if network.heads:
        yield row("output", {}, [p for head in network.heads for p in head.parameters()])
    yield {**row("all", outputs, network.trainable), **of_features(seen.features)}


def _compared(network: Network, now: Row, before: Row) -> Row:
    row = {"network": network.name, "layer": now["layer"], "units": now["units"]}
    for measure in MEASURES:
        row |= {measure: now.get(measure), f"initial_{measure}": before.get(measure)}
    start = before["weight_magnitude"]
    return {**row, "weight_growth": now["weight_magnitude"] / start if start else None}
