# PQN on five Atari games in turn, twice. It is not in the paper.
# The agent is that of experiments/standard_ale.yaml. The games and the budget are ours.
model:
  class_path: PQN
  init_args:
    conv_net: nature # the authors' code
    hidden: [512] # the authors' code
    init: orthogonal
    optimizer: adam
    learning_rate: 2.5e-4
    anneal_learning_rate: false # ours: a falling rate would look like lost plasticity
    rollout_steps: 128
    epochs: 4
    batch_size: 256
    discount: 0.99
    q_lambda: 0.65
    final_epsilon: 0.01
    exploration_fraction: 0.1
    max_grad_norm: 10.0
data:
  tasks: [ale/DemonAttack, ale/Asterix, ale/Breakout, ale/Qbert, ale/SpaceInvaders]
  rounds: 2
  num_envs: 8
  steps_per_task: 5_000_000
  ale: # the authors' code
    frame_skip: 4
    sticky_actions: 0.0
    life_loss_ends_episode: true
    clip_rewards: true
    all_actions: true # ours: so that the games can share a network
trainer:
  callbacks:
    - class_path: PlasticityMetrics
