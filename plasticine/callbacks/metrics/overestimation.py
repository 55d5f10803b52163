import itertools
import math

import torch
from torch import Tensor

from plasticine.callbacks.metrics.evaluation import report_lost_episode, require_written
from plasticine.core import Agent, Metric, Trajectory
from plasticine.errors import require_positive
from plasticine.functional import discounted_returns, overestimation

HORIZON = 1000
SCORED = 350
MAX_LOST_IN_A_ROW = 20


class Overestimation(Metric):
    """How far the critics' values lie above the returns that really follow.

    Formula: `overestimation` is mean(Q − G) in units of raw reward, and `normalized_overestimation`
    divides each term by max(|G|, 10). Q is the critics' mean, and G the discounted return in
    separate episodes, played as in training, over their first 350 steps. For SAC, G includes the
    entropy bonus.

    Source: Chen et al. 2021 (REDQ).

    Departures: Where a time limit or step 1,000 cuts an episode, the critics' own value stands for
    the rest and only its first 35% is scored. So short limits understate the bias: by about a fifth
    at 200 steps and a discount of 0.99. On Atari, rewards and ends are those that the learner
    sees, so by default clipped and at the first lost life.

    Args:
        pairs: The fewest steps to score. Nothing is logged if the simulator cannot supply them.
    """

    def __init__(self, every: int | None = 50_000, pairs: int = 1000) -> None:
        super().__init__(every, None, "critic")
        require_positive(self.name, pairs=pairs)
        self.pairs = pairs

    def on_build(self, agent: Agent) -> None:
        require_written(self, agent, "choose", "estimate_returns")

    def measure_all(self, agent: Agent) -> None:
        index, noise = agent.clock.switches, agent.random.local(self.state_key)
        scored, count, lost = [], 0, 0
        for played in agent.stream.play(index, itertools.count(), agent.choose, HORIZON):
            if isinstance(played, str):
                report_lost_episode(agent, index, played)
                lost += 1
            else:
                scored.append(_estimates_and_returns(agent, played, noise))
                count, lost = count + scored[-1].shape[1], 0
            if count >= self.pairs or lost == MAX_LOST_IN_A_ROW:
                break
        if count >= self.pairs:
            bias, normalized = overestimation(*torch.cat(scored, dim=1))
            values = {"overestimation": bias, "normalized_overestimation": normalized}
            self.report(agent, "critic", values)


def _estimates_and_returns(agent: Agent, played: Trajectory, noise: torch.Generator) -> Tensor:
    # With noise like every action before it, or the rest would be worth more than it is.
    last_action = agent.choose(played.observations[-1:], noise)
    estimates = agent.estimate_returns(
        played.observations, torch.cat([played.actions, last_action])
    )
    rest = 0.0 if played.terminated else float(estimates[-1])
    bonus = agent.entropy_bonus(played.observations[1:], noise).double()
    bonus[-1] *= not played.terminated
    returns = discounted_returns(played.rewards + agent.discount * bonus, agent.discount, rest)
    count = SCORED if played.terminated else math.ceil(len(returns) * SCORED / HORIZON)
    return torch.stack([estimates[:-1].double(), returns])[:, :count]
