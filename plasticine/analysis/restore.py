"""A run's agent outside its training."""

from typing import Any

from plasticine.config.idle import IdleCLI
from plasticine.core import Agent
from plasticine.core.randomness import side_work
from plasticine.run.folder import RunFolder


def initial_agent(folder: RunFolder, with_first_model: bool = True) -> Agent:
    """With the weights that the run began with, which its seed or `start_from` decides."""
    # Building seeds the global generators, which are the caller's.
    with side_work(0):
        arguments = ["--config", str(folder.config_path)]
        cli = IdleCLI(arguments, alone=True, defaults_version=folder.defaults_version)
        return cli.build(with_first_model)


def restore(agent: Agent, checkpoint: dict[str, Any]) -> Agent:
    """Load the weights, the clock, and the stores that the checkpoint holds."""
    state = checkpoint["agent"]
    agent.restore(state, [name for name in state["parts"] if name.startswith("store/")])
    agent.load_state_dict(checkpoint["state_dict"])
    return agent
