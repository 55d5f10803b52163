# C51 on one Atari game, as the replay-based counterpart of PQN. It is not in the paper.
# Values are those of the Plasticine authors' 2026 code, except for the game, and that FIRE is not
# pressed after a lost life. It needs 7.5 GB of memory.
model:
  class_path: C51
  init_args:
    conv_net: nature
    hidden: [512]
    init: uniform
    learning_rate: 2.5e-4
    adam_eps: 3.125e-4
    batch_size: 32
    buffer_size: 1_000_000
    warmup_steps: 80_000
    updates_per_step: 0.25
    discount: 0.99
    target_every: 10_000
    atoms: 51
    min_return: -10
    max_return: 10
    final_epsilon: 0.01
    exploration_fraction: 0.1
data:
  tasks: [ale/DemonAttack]
  steps_per_task: 10_000_000
  ale:
    frame_skip: 4
    sticky_actions: 0.0
    life_loss_ends_episode: true
    clip_rewards: true
trainer:
  callbacks:
    - class_path: PlasticityMetrics
