"""Supervised learning on a stream of data sets."""

from collections.abc import Sequence
from functools import partial
from typing import Literal

import torch
from tensordict import TensorDict
from torch import Tensor
from torch.nn.functional import cross_entropy

from plasticine.algorithms.bases.standard import ConvNetName, Standard
from plasticine.core import Learner, Network, Spaces, as_input
from plasticine.core.randomness import distinct_indices
from plasticine.nn import ActivationName, CategoricalPolicy, InitName


class Classifier(Standard):
    """Cross-entropy on the samples of dataset/ tasks, where a step is one sample.

    Its network is named `classifier`, and is the `actor` and the `critic` of any method that
    targets one.

    Args:
        hidden: Widths of the dense hidden layers.
        activation: The hidden activation.
        init: `orthogonal`, or PyTorch's default `uniform`.
        optimizer: Adam, or plain SGD.
        learning_rate: The optimizer's rate.
        anneal_learning_rate: Whether the rate falls linearly to zero over the whole run.
        batch_size: Samples in one update, on each rank.
        conv_net: Convolutions before the dense layers; null for none.
        conv_channels: Their channels, if not the published ones.
    """

    learns_labels = on_policy = changes_objective = True
    default_conv_net = None

    def __init__(
        self,
        hidden: Sequence[int] = (256, 256),
        activation: ActivationName = "relu",
        init: InitName = "orthogonal",
        optimizer: Literal["adam", "sgd"] = "adam",
        learning_rate: float = 1e-3,
        anneal_learning_rate: bool = False,
        batch_size: int = 128,
        conv_net: ConvNetName | None = None,
        conv_channels: Sequence[int] = (),
    ) -> None:
        super().__init__(hidden, activation, init, learning_rate, anneal_learning_rate, batch_size)
        self.set_convolutions(conv_net, conv_channels)
        self.optimizer, self.rollout_steps = optimizer, batch_size

    def build(self, spaces: Spaces) -> list[Learner]:
        self.input_source = self.stream.samples
        self.build_convolutions(spaces)
        spec = self.spec_after(self.convolutions, "classifier", "critic", spaces.action_size)
        spec.also = "actor"
        weights = self.random.shared("weights")
        self.classifier = CategoricalPolicy(self.edited(spec), weights, self.convolutions)
        sgd = partial(torch.optim.SGD, lr=self.learning_rate, fused=True)
        optimizer = sgd if self.optimizer == "sgd" else self.adam()
        self.learner = Learner("cross_entropy", self.classifier.path, optimizer)
        return [self.learner]

    def act(self, observation: Tensor) -> dict[str, Tensor]:
        return {"action": self.choose(observation, None)}

    def choose(self, observation: Tensor, generator: torch.Generator | None) -> Tensor:
        return self.classifier.best(self.classifier(as_input(observation, self.device)))

    def learn(self, batch: TensorDict) -> None:
        observation, label = batch["observation"][0], batch["label"][0]
        if self.anneal_learning_rate:
            self.anneal_learning_rates()
        if self.batch_start.steps % self.stream.task_steps == 0:
            self.start_objective()
        inputs = as_input(observation, self.device)
        loss = partial(self.loss, inputs, label.to(self.device))
        self.update(self.learner, loss, usual_size=len(label) == self.batch_size)

    def loss(self, inputs: Tensor, label: Tensor) -> Tensor:
        return cross_entropy(self.classifier(inputs), label)

    def updates_within(self, steps: int) -> int:
        return self.stream.batch_sizes_within(steps).total()

    def sample_inputs(self, count: int, generator: torch.Generator) -> dict[Network, Tensor]:
        inputs = self.stream.samples.inputs
        chosen = torch.from_numpy(inputs[distinct_indices(len(inputs), count, generator)])
        return dict.fromkeys(self.networks, as_input(chosen, self.device))

    def policy_entropy(self, network: Network, inputs: Tensor) -> float | None:
        """That of the predicted classes."""
        if network is not self.classifier:
            return None
        return float(self.classifier.entropy(self.classifier(inputs)))
