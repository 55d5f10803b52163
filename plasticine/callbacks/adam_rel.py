from torch.optim import SGD, RAdam

from plasticine.core import Agent, Method, NetworkSpec
from plasticine.errors import require


class AdamRel(Method):
    """Restarts Adam's step count whenever the objective changes.

    Formula: t ← 0 before each rollout's updates, after each hard copy to the target, or at
    each task of a classifier. Both moments are kept.

    Source: Ellis et al. 2024; that the moments are kept is from summaries of the paper.
    """

    def edit_spec(self, spec: NetworkSpec) -> None:
        spec.claim("optimizer", self)

    def on_build(self, agent: Agent) -> None:
        require(
            agent.changes_objective,
            f"trainer.callbacks: AdamRel would have no effect, because {type(agent).__name__} has "
            "neither rollouts nor hard target copies at which its objective changes",
        )
        for learner in map(agent.learner_of, self.networks):
            optimizer = learner.make_optimizer(learner.parameters)
            # Restarting RAdam's count would also restart its warm-up, which is another method.
            require(
                not isinstance(optimizer, SGD | RAdam),
                f"trainer.callbacks: AdamRel is for Adam, not {type(optimizer).__name__}",
            )
        require(
            agent.stream.task_count > 1 or not agent.learns_labels,
            "trainer.callbacks: AdamRel would have no effect, because the run has no task switch",
        )

    def on_new_objective(self, agent: Agent) -> None:
        for network in self.networks:
            states = agent.learner_of(network).optimizer.state
            for state in filter(None, map(states.get, network.trainable)):
                state["step"].zero_()
