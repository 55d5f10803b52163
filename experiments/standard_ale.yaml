# PQN on one Atari game: the standard ALE scenario of Yuan et al. 2025, E.1.
# Values are the paper's (Table 3) unless a comment names another source.
# As there, it has no LayerNorm; callbacks/layer_norm.yaml gives the published PQN.
model:
  class_path: PQN
  init_args:
    conv_net: nature # the authors' code
    hidden: [512] # the authors' code
    init: orthogonal
    optimizer: adam
    learning_rate: 2.5e-4
    anneal_learning_rate: true # the authors' code
    rollout_steps: 128
    epochs: 4
    batch_size: 256
    discount: 0.99
    q_lambda: 0.65
    final_epsilon: 0.01
    exploration_fraction: 0.1
    max_grad_norm: 10.0
data:
  tasks: [ale/DemonAttack]
  num_envs: 8
  steps_per_task: 10_000_000
  ale: # the authors' code
    frame_skip: 4
    sticky_actions: 0.0
    life_loss_ends_episode: true
    clip_rewards: true
trainer:
  callbacks:
    - class_path: PlasticityMetrics
