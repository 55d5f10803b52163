"""SPR: Schwarzer et al. 2021."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple, cast

import numpy as np
import torch
from tensordict import TensorDict
from torch import Tensor, nn
from torch.nn.functional import one_hot

from plasticine.algorithms.bases.distributions import OnDistributions
from plasticine.algorithms.bases.standard import ConvNetName
from plasticine.core import Learner, Network, NetworkSpec, Spaces, as_input
from plasticine.core.method import Auto
from plasticine.core.randomness import distinct_indices
from plasticine.data.priorities import Priorities
from plasticine.data.sequences import Sequences
from plasticine.errors import require, require_fraction, require_positive
from plasticine.functional import direction_error, random_intensity, random_shift
from plasticine.nn import ActivationName, Dense, InitName, TransitionModel
from plasticine.nn.convolutions import ConvStack
from plasticine.nn.layers import UnitRange
from plasticine.nn.mlp import Stack
from plasticine.nn.noise import Noise, add_noise, draw_noise, noisy

FIRST_CORRECTION = 0.4
"""The exponent of the importance weights, which rises linearly to 1 over the run."""


class Lesson(NamedTuple):
    """One update's data. `actions`, `futures` and `ongoing` are (samples, prediction steps, …)."""

    inputs: Tensor
    actions: Tensor
    target: Tensor
    futures: Tensor
    ongoing: Tensor
    weights: Tensor
    noise: Noise


class SPR(OnDistributions):
    """Data-efficient Rainbow that predicts its own features, for images (Schwarzer et al. 2021).

    Args:
        hidden: Widths of the critic's dense hidden layers, which both duelling streams read.
        activation: The hidden activation.
        init: `orthogonal`, or PyTorch's default `uniform`.
        learning_rate: Adam's rate.
        anneal_learning_rate: Whether the rate falls linearly to zero over the whole run.
        adam_eps: Adam's epsilon.
        batch_size: Transitions in one update, on each rank.
        buffer_size: Transitions that each rank's replay buffer holds.
        warmup_steps: Steps of random actions, without updates, at the start of the run.
        updates_per_step: Updates for each step that a rank collects. May be a fraction.
        discount: The discount of future rewards.
        return_steps: How many rewards are summed before the return is bootstrapped.
        atoms: How many returns the distribution is over.
        min_return: The lowest of them; `auto` is -10.
        max_return: The highest; `auto` is 10. Except on Atari with clipped rewards, both
            must be set.
        noise_scale: The first deviation of the critic's noise, times the root of a layer's inputs.
        priority_exponent: How strongly replay prefers transitions with a large error.
        prediction_steps: How many steps ahead features are predicted.
        prediction_weight: The weight of that loss.
        target_rate: The soft update coefficient, in (0, 1], of the network that gives those
            features. The authors use 1 with augmentation, which is always on here.
        max_grad_norm: The limit on the joint gradient's norm, or null for none.
        conv_net: The convolutions that read images. Null is `nature`.
        conv_channels: Their channels, if not the published ones.
    """

    def __init__(
        self,
        hidden: Sequence[int] = (512,),
        activation: ActivationName = "relu",
        init: InitName = "uniform",
        learning_rate: float = 1e-4,
        anneal_learning_rate: bool = False,
        adam_eps: float = 1.5e-4,
        batch_size: int = 32,
        buffer_size: int = 1_000_000,
        warmup_steps: int = 2000,
        updates_per_step: float = 2.0,
        discount: float = 0.99,
        return_steps: int = 10,
        atoms: int = 51,
        min_return: float | Auto = "auto",
        max_return: float | Auto = "auto",
        noise_scale: float = 0.5,
        priority_exponent: float = 0.5,
        prediction_steps: int = 5,
        prediction_weight: float = 5.0,
        target_rate: float = 1.0,
        max_grad_norm: float | None = 10.0,
        conv_net: ConvNetName | None = None,
        conv_channels: Sequence[int] = (),
    ) -> None:
        super().__init__(hidden, activation, init, learning_rate, anneal_learning_rate, batch_size)
        self.set_convolutions(conv_net, conv_channels)
        self.set_replay(buffer_size, warmup_steps, updates_per_step, discount)
        self.set_support(atoms, min_return, max_return)
        require_positive(
            "model",
            adam_eps=adam_eps,
            return_steps=return_steps,
            noise_scale=noise_scale,
            prediction_steps=prediction_steps,
            prediction_weight=prediction_weight,
            target_rate=target_rate,
            max_grad_norm=max_grad_norm,
        )
        require_fraction("model", priority_exponent=priority_exponent, target_rate=target_rate)
        self.adam_eps, self.max_grad_norm, self.target_rate = adam_eps, max_grad_norm, target_rate
        self.return_steps, self.noise_scale = return_steps, noise_scale
        self.priority_exponent = priority_exponent
        self.prediction_steps, self.prediction_weight = prediction_steps, prediction_weight

    def build(self, spaces: Spaces) -> list[Learner]:
        require(spaces.image, "model: SPR needs images, which data.tasks do not show. Use C51.")
        latent = cast(Network, self.build_convolutions(spaces, _rescaled)).output_size
        spec = self.critic_spec(spaces, (1 + spaces.action_size) * self.atoms)
        plain = spec.architecture
        spec.architecture = lambda spec: add_noise(plain(spec), self.noise_scale)
        self.build_critic(spaces, spec, duelling=True)
        self.priorities = Priorities(self.capacity, self.priority_exponent)
        self.stores["replay/priorities"] = self.priorities

        height, width = self.latent_size
        channels, spare = divmod(latent, height * width)
        require(not spare, f"SPR's convolutions must give whole {height} × {width} channels")
        image = (channels + spaces.action_size, height, width)
        hidden = self.critic.path[0].spec.widths[-1:]
        spec = self.spec("transition", "model", image[0] * height * width, latent, hidden=hidden)
        self.transition = self.network(
            replace(spec, architecture=TransitionModel, image=image, is_mlp=False)
        )
        size = _projected(self.critic, torch.zeros(1, latent)).shape[1]
        spec = self.spec("predictor", "model", size, size, hidden=())
        self.predictor = self.network(replace(spec, architecture=_linear, is_mlp=False))

        networks = [*self.critic.path, self.transition, self.predictor]
        adam = self.adam(self.adam_eps)
        self.learner = Learner("total", networks, adam, self.max_grad_norm, with_targets=True)
        self.targets = nn.ModuleList(self.learner.targets)
        return [self.learner]

    def act(self, observation: Tensor) -> dict[str, Tensor]:
        generator = self.random.local("exploration")
        if self.warming_up:
            return {"action": self.random_actions(len(observation), generator)}
        return {"action": self.choose(observation, generator)}

    def choose(self, observation: Tensor, generator: torch.Generator | None) -> Tensor:
        with noisy(draw_noise(self.critic, generator) if generator else {}):
            return self.action_values(observation).argmax(1)

    def remember(self, batch: TensorDict) -> None:
        self.priorities.add(self.replay.add(batch))

    def make_updates(self, count: int) -> None:
        for _ in range(count):
            indices = self.priorities.draw(self.batch_size, self.random.local("replay"))
            lesson = self.lesson(indices)
            self._errors: list[Tensor] = []
            self.update(self.learner, partial(self.loss, lesson))
            # The divergence, from the first pass if a method made several.
            entropy = torch.special.entr(lesson.target).sum(1)
            self.priorities.update(indices, self._errors[0] - entropy)
            self.learner.update_targets(self.target_rate)

    @torch.no_grad()
    def lesson(self, indices: np.ndarray) -> Lesson:
        ahead = self.replay.sequences(indices, self.prediction_steps)
        following = self.learner.targets[1]
        reached = self.augmented(self.replay.observations(ahead.indices, after=True))
        futures = _projected(following, following.encode(reached)).unflatten(0, ahead.real.shape)
        progress = self.clock.steps / self.stream.total_steps
        correction = FIRST_CORRECTION + (1 - FIRST_CORRECTION) * progress
        return Lesson(
            self.augmented(self.replay.observations(indices)),
            ahead.action.to(self.device),
            self.target(self.replay.sequences(indices, self.return_steps)),
            futures,
            (ahead.real & ~ahead.terminated).to(self.device),
            self.priorities.weights(indices, correction).to(self.device),
            draw_noise(self.critic, self.random.local("noise")),
        )

    def target(self, steps: Sequences) -> Tensor:
        """From the network itself, with one draw of its noise to choose and another to value."""
        last = self.replay.observations(steps.indices[:, -1], after=True)
        features, logits = self.critic.encode(self.augmented(last)), []
        for _ in range(2):
            with noisy(draw_noise(self.critic, self.random.local("noise"))):
                logits.append(self.critic.logits(features))
        return self.target_distribution(steps, *logits)

    def loss(self, lesson: Lesson) -> Tensor:
        latents = [self.critic.encode(lesson.inputs)]
        for action in lesson.actions.unbind(1):
            latents.append(self.transition(self.with_action(latents[-1], action)))
        predicted = self.predictor(
            _projected(self.critic, torch.stack(latents[1:], 1).flatten(0, 1))
        )
        errors = direction_error(predicted.view_as(lesson.futures), lesson.futures)
        prediction_loss = (lesson.weights * (errors * lesson.ongoing).mean(1)).mean()

        # Last, so that this is the critic's pass that methods see.
        with noisy(lesson.noise):
            cross_entropy = self.cross_entropy(latents[0], lesson.actions[:, 0], lesson.target)
        self._errors.append(cross_entropy.detach())
        value_loss = (lesson.weights * cross_entropy).mean()
        self.journal.loss("value", value_loss)
        self.journal.loss("prediction", prediction_loss)
        self.own_losses[self.critic] = value_loss
        return value_loss + self.prediction_weight * prediction_loss

    def augmented(self, observations: Tensor) -> Tensor:
        generator = self.random.local("augmentation")
        images = observations.to(self.device).unflatten(1, self.stream.spaces.image)
        return random_intensity(as_input(random_shift(images, generator)), generator).flatten(1)

    def with_action(self, latent: Tensor, action: Tensor) -> Tensor:
        """One more channel for each action, of which the chosen one's is all ones."""
        planes = one_hot(action, self.stream.spaces.action_size).to(latent)
        height, width = self.latent_size
        return torch.cat([latent, planes.repeat_interleave(height * width, dim=1)], dim=1)

    @torch.no_grad()
    def sample_inputs(self, count: int, generator: torch.Generator) -> dict[Network, Tensor]:
        indices = distinct_indices(len(self.replay), count, generator)
        inputs = as_input(self.replay.observations(indices), self.device)
        action = self.replay.sequences(indices, 1).action[:, 0].to(self.device)
        chosen = self.with_action(self.critic.encode(inputs), action)
        return {
            **dict.fromkeys(self.critic.path, inputs),
            self.transition: chosen,
            self.predictor: _projected(self.critic, self.transition(chosen)),
        }


def _projected(critic: Network, latents: Tensor) -> Tensor:
    """What the critic's first layer makes of them, whatever its architecture."""
    outputs: list[Tensor] = []
    with critic.layers[0].register_forward_hook(lambda _, __, out: outputs.append(out.clone())):
        critic.body(latents)
    return outputs[0].float()


def _rescaled(convolutions: ConvStack) -> ConvStack:
    convolutions.rescale = UnitRange()
    return convolutions


def _linear(spec: NetworkSpec) -> Stack:
    body = Stack()
    body.layer = Dense(spec.inputs, spec.outputs, spec.head_initializer)
    return body
