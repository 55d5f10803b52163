"""The `model` section of a config."""

from plasticine.algorithms.c51 import C51
from plasticine.algorithms.classifier import Classifier
from plasticine.algorithms.ppo import PPO
from plasticine.algorithms.pqn import PQN
from plasticine.algorithms.sac import SAC
from plasticine.algorithms.spr import SPR
from plasticine.algorithms.td3 import TD3

__all__ = ["C51", "PPO", "PQN", "SAC", "SPR", "TD3", "Classifier"]
