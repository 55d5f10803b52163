"""The algorithms' own losses and gradients, against TorchRL's modules on the same batch."""

from copy import deepcopy

import numpy as np
import pytest
import torch
from helpers import Batches, small, toy, train
from hypothesis import given
from hypothesis import strategies as st
from lightning.pytorch import Callback
from tensordict import TensorDict
from tensordict.nn import ProbabilisticTensorDictModule, ProbabilisticTensorDictSequential
from tensordict.nn import TensorDictModule as Module
from torch import nn
from torch.distributions import Categorical
from torch.testing import assert_close
from torchrl.envs import ExplorationType, set_exploration_type
from torchrl.modules import DistributionalQValueActor, IndependentNormal, NoisyLinear, TanhNormal
from torchrl.objectives import ClipPPOLoss, DistributionalDQNLoss, SACLoss, SoftUpdate, TD3Loss
from torchrl.objectives.value import GAE
from torchrl.objectives.value.functional import (
    generalized_advantage_estimate,
    td_lambda_return_estimate,
)

from plasticine import functional
from plasticine.algorithms.sac import Temperature
from plasticine.nn.noise import draw_noise, noisy


def plain(network):
    """A copy made of stock layers, so that the oracle runs none of our code."""
    first, second = map(deepcopy, network.hidden_layers)
    return nn.Sequential(first, nn.ReLU(), second, nn.ReLU(), deepcopy(network.body.head))


class Critic(nn.Module):
    def __init__(self, network):
        super().__init__()
        self.layers = plain(network)

    def forward(self, observation, action):
        return self.layers(torch.cat([observation, action], -1))


class GaussianHead(nn.Module):
    def __init__(self, actor):
        super().__init__()
        self.layers, self.log_std = plain(actor), deepcopy(actor.log_std)

    def forward(self, observation):
        mean = self.layers(observation)
        return mean, self.log_std.exp().expand_as(mean)


def as_transitions(rows):
    ended = rows["terminated"].bool()
    following = {"observation": rows["next_observation"], "reward": rows["reward"]}
    return TensorDict(
        observation=rows["observation"],
        action=rows["action"],
        next={**following, "terminated": ended, "done": ended},
        batch_size=[len(ended)],
    )


def test_td3_agrees_with_torchrl():
    agent = small("TD3", discount=0.9, target_noise=0.6, target_noise_clip=0.5)
    train(agent, toy("Counter"), 100)
    rows = agent.replay.sample(64, agent.device)
    assert 0 < rows["terminated"].mean() < 1

    def actor(network):
        return Module(nn.Sequential(plain(network), nn.Tanh()), ["observation"], ["action"])

    def critics(*networks):
        keys = (["observation", "action"], ["state_action_value"])
        return [Module(Critic(network), *keys) for network in networks]

    def make(policy, *values):
        settings = {"policy_noise": 0.6, "noise_clip": 0.5, "loss_function": "l2"}
        return TD3Loss(actor(policy), critics(*values), bounds=(-1, 1), **settings)

    oracle = make(agent.actor, agent.critic1, agent.critic2)
    SoftUpdate(oracle, tau=0.005)
    oracle.make_value_estimator(gamma=0.9)
    targets = make(agent.target_actor, agent.target_critic1, agent.target_critic2)
    oracle.target_actor_network_params.data.update_(targets.actor_network_params.data)
    oracle.target_qvalue_network_params.data.update_(targets.qvalue_network_params.data)
    batch = as_transitions(rows)

    torch.manual_seed(1)
    expected_critic, _ = oracle.value_loss(batch)
    agent.random.local("target noise").manual_seed(1)
    critic_loss = agent.critic_loss(rows["observation"], rows["action"], agent.target(rows))
    assert_close(critic_loss, expected_critic)
    assert_close(agent.actor_loss(rows["observation"]), oracle.actor_loss(batch)[0])


def gradients(loss, parameters):
    return torch.cat([gradient.flatten() for gradient in torch.autograd.grad(loss, parameters)])


@pytest.mark.parametrize("value_clip", [None, 0.2])
@pytest.mark.parametrize("task", ["gym/CartPole-v1", "dmc/walker-walk"])
def test_ppo_loss_and_gradient_agree_with_torchrl(task, value_clip):
    agent = small("PPO", value_clip=value_clip, entropy_weight=0.03, epochs=8, learning_rate=0.03)
    seen = Batches()
    train(agent, task, 64, [seen])
    rows = next(agent.rollout.minibatches(1, agent.device))
    rows["input"] = seen.all[-1]["input"][0, rows["row"].long()]
    ratio = (
        agent.actor.log_prob(agent.actor(rows["input"]), rows["action"]) - rows["log_prob"]
    ).exp()
    assert ((ratio - 1).abs() > 0.2).any()

    if agent.stream.spaces.discrete:
        body, keys, distribution = plain(agent.actor), ["logits"], Categorical
        action, actor_parameters = rows["action"].long(), list(body.parameters())
    else:
        body, keys, distribution = GaussianHead(agent.actor), ["loc", "scale"], IndependentNormal
        action, actor_parameters = rows["action"], list(body.parameters())
    sampler = ProbabilisticTensorDictModule(
        keys, ["action"], distribution_class=distribution, return_log_prob=True
    )
    critic = plain(agent.critic)
    oracle = ClipPPOLoss(
        ProbabilisticTensorDictSequential(Module(body, ["observation"], keys), sampler),
        Module(critic, ["observation"], ["state_value"]),
        clip_epsilon=0.2,
        entropy_coeff=0.03,
        critic_coeff=0.5 * agent.value_weight,
        loss_critic_type="l2",
        normalize_advantage=True,
        clip_value=value_clip,
        functional=False,
    )
    terms = oracle(
        TensorDict(
            observation=rows["input"],
            action=action,
            action_log_prob=rows["log_prob"],
            state_value=rows["value"][:, None],
            advantage=rows["advantage"][:, None],
            value_target=(rows["value"] + rows["advantage"])[:, None],
            batch_size=[len(action)],
        )
    )
    expected = terms["loss_objective"] + terms["loss_critic"] + terms["loss_entropy"]
    loss = agent.loss(rows)
    assert_close(loss, expected)
    assert_close(
        gradients(loss, agent.learner.parameters),
        gradients(expected, [*actor_parameters, *critic.parameters()]),
    )


def test_ppo_advantages_agree_with_torchrl():
    agent = small("PPO", discount=0.9, normalize_observations=False, normalize_rewards=False)
    seen = Batches()
    train(agent, toy("Counter"), 192, [seen], num_envs=3)
    done, terminated = seen.all[-1]["next", "done"], seen.all[-1]["next", "terminated"]
    assert terminated.any()
    assert (done & ~terminated).any()

    critic = Module(plain(agent.critic), ["observation"], ["state_value"])
    expected = GAE(gamma=0.9, lmbda=agent.gae_lambda, value_network=critic)(seen.all[-1].clone())
    advantage = agent.evaluate_rollout(seen.all[-1])["advantage"]
    assert_close(advantage, expected["advantage"].squeeze(-1))


@given(st.integers(0, 2**31), st.integers(1, 30), st.floats(0, 1), st.floats(0, 1))
def test_advantages_agree_with_torchrl_for_any_pattern_of_ends(seed, length, discount, decay):
    generator = torch.Generator().manual_seed(seed)
    reward, value, next_value, fate = torch.rand(4, 3, length, generator=generator)
    done, terminated = fate < 0.4, fate < 0.2
    error = functional.td_target(reward, next_value, terminated, discount) - value
    columns = (tensor[..., None] for tensor in (value, next_value, reward, done, terminated))
    expected, _ = generalized_advantage_estimate(discount, decay, *columns)
    advantage = functional.generalized_advantage(error, done, discount, decay)
    assert_close(advantage, expected.squeeze(-1))


def test_advantages_pass_their_gradient_on():
    error, done = torch.ones(1, 4, requires_grad=True), torch.tensor([[0, 0, 1, 0]])
    functional.generalized_advantage(error, done, 0.5, 1.0)[0, 0].backward()
    assert error.grad.tolist() == [[1, 0.5, 0.25, 0]]


class MeanAndDeviation(nn.Module):
    def __init__(self, actor):
        super().__init__()
        self.layers = plain(actor)

    def forward(self, observation):
        mean, log_std = self.layers(observation).chunk(2, -1)
        return mean, log_std.exp()


@pytest.mark.parametrize("task", [toy("Counter"), "dmc/walker-walk"])
def test_sac_agrees_with_torchrl(task):
    agent = train(small("SAC", discount=0.9, learning_rate=1e-3), task, 100)
    rows, size = agent.replay.sample(64, agent.device), agent.action_size

    def make(*networks):
        keys = ["loc", "scale"]
        actor = ProbabilisticTensorDictSequential(
            Module(MeanAndDeviation(agent.actor), ["observation"], keys),
            ProbabilisticTensorDictModule(keys, ["action"], distribution_class=TanhNormal),
        )
        keys = (["observation", "action"], ["state_action_value"])
        critics = [Module(Critic(network), *keys) for network in networks]
        settings = {"alpha_init": agent.temperature.value.item(), "target_entropy": -size}
        return SACLoss(actor, critics, loss_function="l2", **settings)

    oracle = make(agent.critic1, agent.critic2)
    SoftUpdate(oracle, tau=0.005)
    oracle.make_value_estimator(gamma=0.9)
    targets = make(agent.target_critic1, agent.target_critic2)
    oracle.target_qvalue_network_params.data.update_(targets.qvalue_network_params.data)
    batch = as_transitions(rows)

    torch.manual_seed(1)
    expected = oracle(batch)
    torch.manual_seed(1)
    for_target, for_actor = torch.randn(64, size), torch.randn(64, size)
    target = agent.target(rows, for_target)
    assert_close(
        agent.critic_loss(rows["observation"], rows["action"], target), expected["loss_qvalue"]
    )
    agent.entropies = []
    loss = agent.actor_loss(rows["observation"], for_actor)
    assert_close(loss, expected["loss_actor"])
    leaves = oracle.actor_network_params
    theirs = [
        leaves["module", "0", "module", "layers", layer, part]
        for layer in "024"
        for part in ("weight", "bias")
    ]
    assert_close(gradients(loss, agent.actor.trainable), gradients(expected["loss_actor"], theirs))

    temperature = Temperature(agent.temperature.value.item(), 0.1)
    temperature.learn(agent.entropies[0] + size)
    assert_close(temperature._log.grad, gradients(expected["loss_alpha"], [oracle.log_alpha])[0])


class AtomsByAction(nn.Module):
    def __init__(self, network, atoms):
        super().__init__()
        self.layers, self.atoms = plain(network), atoms

    def forward(self, observation):
        return self.layers(observation).unflatten(1, (-1, self.atoms)).transpose(1, 2)


def test_c51_agrees_with_torchrl():
    """TorchRL chooses the next action with the online network, so that is made the target here."""
    agent = small("C51", discount=0.9, min_return=-1.0, max_return=3.0)
    train(agent, toy("CounterDiscrete"), 102)
    target = agent.targets[-1]
    assert not torch.equal(agent.critic.body.head.weight, target.body.head.weight)
    indices = np.arange(102)
    steps = agent.replay.sequences(indices, 1)
    before, after = (agent.replay.observations(indices, after) for after in (False, True))
    assert 0 < steps.terminated.sum() < 102
    distribution = agent.target(steps)
    agent.critic.load_state_dict(target.state_dict())

    actor = DistributionalQValueActor(
        AtomsByAction(agent.critic, 11), torch.linspace(-1, 3, 11), action_space="categorical"
    )
    oracle = DistributionalDQNLoss(actor, gamma=0.9, delay_value=False)
    following = {"observation": after, "reward": steps.reward, "done": steps.terminated}
    batch = TensorDict(observation=before, action=steps.action, next=following, batch_size=[102])
    assert_close(agent.loss(before, steps.action[:, 0], distribution), oracle(batch)["loss"])


@given(st.integers(0, 2**31), st.integers(2, 30))
def test_a_projection_keeps_the_mass_and_the_mean_within_the_support(seed, count):
    generator, atoms = torch.Generator().manual_seed(seed), torch.linspace(-2, 5, count)
    chances = torch.randn(4, 9, generator=generator).softmax(1)
    returns = torch.cat(
        [4 * torch.randn(4, 7, generator=generator), atoms[[0, -1]].expand(4, 2)], 1
    )
    projected = functional.project_onto_atoms(chances, returns, atoms)
    assert projected.min() >= -1e-7
    assert_close(projected.sum(1), torch.ones(4))
    assert_close(projected @ atoms, (chances * returns.clamp(-2, 5)).sum(1))


def test_pqns_targets_are_torchrls_lambda_returns():
    class Compare(Callback):
        def on_train_batch_start(self, trainer, agent, batch, index):
            result = batch["next"]
            assert result["terminated"].any()
            assert (result["done"] & ~result["terminated"]).any()
            best = plain(agent.critic)(result["observation"]).amax(-1, keepdim=True)
            ends = (result[key] for key in ("reward", "done", "terminated"))
            expected = td_lambda_return_estimate(0.9, 0.65, best, *ends)
            assert_close(agent.evaluate_rollout(batch)["target"], expected.squeeze(-1))
            compared.append(index)

    compared = []
    train(small("PQN", discount=0.9), toy("CounterDiscrete"), 288, [Compare()], num_envs=3)
    assert len(compared) == 3


@pytest.fixture(scope="module")
def spr():
    return train(small("SPR", discount=0.9), toy("CounterImage"), 100)


def test_sprs_noise_is_that_of_torchrls_noisy_layer(spr):
    layer = spr.critic.layers[0]
    noise = draw_noise(spr.critic, torch.Generator().manual_seed(0))
    for_outputs, for_inputs = noise[layer.noise]
    oracle = NoisyLinear(layer.in_features, layer.out_features)
    values = {
        "weight_mu": layer.weight,
        "bias_mu": layer.bias,
        "weight_sigma": layer.noise.weight,
        "bias_sigma": layer.noise.bias,
        "weight_epsilon": for_outputs.outer(for_inputs),
        "bias_epsilon": for_outputs,
    }
    oracle.load_state_dict(values)
    inputs = torch.rand(5, layer.in_features)
    with noisy(noise), set_exploration_type(ExplorationType.RANDOM):
        assert_close(layer(inputs), oracle(inputs))
    assert_close(layer(inputs), inputs @ layer.weight.T + layer.bias)


def test_sprs_loss_worked_one_sample_at_a_time(spr):
    lesson = spr.lesson(np.arange(0, 100, 3))
    assert 0 < lesson.ongoing.float().mean() < 1
    first, terms = spr.critic.layers[0], []
    for inputs, actions, target, futures, ongoing, weight in zip(*lesson[:-1], strict=True):
        latent = spr.convolutions(inputs[None])
        assert (latent.min(), latent.max()) == (0, 1)
        with noisy(lesson.noise):
            state, *advantages = spr.critic.body(latent).view(4, 11)
        logits = state + advantages[actions[0]] - sum(advantages) / 3
        term = nn.functional.cross_entropy(logits, target)
        for action, future, counts in zip(actions, futures, ongoing, strict=True):
            planes = torch.zeros(3, 2, 2)
            planes[action] = 1
            latent = spr.transition(torch.cat([latent.view(6, 2, 2), planes]).view(1, -1))
            cosine = torch.cosine_similarity(spr.predictor(first(latent))[0], future, dim=0)
            term = term + 5 * counts * (2 - 2 * cosine) / 2
        terms.append(weight * term)
    assert_close(spr.loss(lesson), sum(terms) / len(terms))


@given(st.integers(0, 2**31))
def test_a_shift_is_a_crop_of_the_image_with_its_edges_repeated(seed):
    images = torch.arange(6 * 2 * 63, dtype=torch.int16).view(6, 2, 7, 9).remainder(251).byte()
    shifted = functional.random_shift(images, torch.Generator().manual_seed(seed), reach=2)
    padded = np.pad(images.numpy(), [(0, 0), (0, 0), (2, 2), (2, 2)], mode="edge")
    corners = [
        next(
            c for c in np.ndindex(5, 5) if np.array_equal(x[:, c[0] : c[0] + 7, c[1] : c[1] + 9], y)
        )
        for x, y in zip(padded, shifted.numpy(), strict=True)
    ]
    assert len(set(corners)) > 1
