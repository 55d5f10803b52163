"""`python digests.py SEED TASK...` prints what each task shows and pays under fixed actions."""

import hashlib
import sys

import torch
from helpers import SMALL, Batches, blobs, train

from plasticine.algorithms import PPO, Classifier
from plasticine.envs import ShuffledLabels


class Scripted(PPO):
    """So that any difference between seeds is the environment's."""

    def act(self, observation):
        shape, generator = super().act(observation)["action"].shape, self.script
        if self.stream.spaces.discrete:
            return {
                "action": torch.randint(self.stream.spaces.action_size, shape, generator=generator)
            }
        return {"action": torch.randn(shape, generator=generator)}


def digest(tensors):
    return hashlib.sha256(b"".join(each.numpy().tobytes() for each in tensors)).hexdigest()


def run(task, seed):
    seen = Batches()
    if task == "dataset":
        agent = train(Classifier([8]), blobs(), 128, [seen], redraw=[ShuffledLabels()], seed=seed)
    else:
        pixels = (
            {"conv_net": "nature", "conv_channels": [2] * 3} if task[:3] in ("ale", "pro") else {}
        )
        agent = Scripted(**SMALL["PPO"], **pixels, normalize_observations=False)
        agent.script = torch.Generator().manual_seed(0)
        train(agent, task, 64, [seen], seed=seed)
    print(
        task,
        digest(batch["observation"] for batch in seen.all),
        digest(agent.state_dict().values()),
    )


if __name__ == "__main__":
    torch.set_num_threads(1)
    for task in sys.argv[2:]:
        run(task, int(sys.argv[1]))
