# TRAC against Adam on CartPole and Acrobot with shifting observations, as in Muppidi et al. 2024.
# Values are those of the authors' notebook, which also has Leaky ReLU and divides rewards by 20. It
# learns from two episodes at a time, 200 times a task, so the lengths in steps are ours.
base: experiments/quickstart.yaml
overrides:
  trainer.accelerator: cpu # networks this small gain nothing from a GPU
  model:
    hidden: [128, 128, 128]
    init: uniform
    adam_eps: 1e-8
    rollout_steps: 40
    epochs: 5
    batch_size: 32
    value_weight: 1.0
  data: {rounds: 10, steps_per_task: 25_600}
variants:
  Adam:
  TRAC: callbacks/trac.yaml
grid:
  data.tasks: [gym/CartPole-v1, gym/Acrobot-v1]
seeds: 3
report: {score: auc}
