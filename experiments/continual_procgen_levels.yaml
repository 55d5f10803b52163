# PPO on one Procgen level after another: the level shift of Yuan et al. 2025, E.2.1.
# Values are the paper's (Table 2) unless a comment names another source.
model:
  class_path: PPO
  init_args:
    conv_net: impala # the authors' code
    encoder_hidden: [256] # the authors' code
    hidden: []
    init: orthogonal
    learning_rate: 5e-4
    rollout_steps: 256
    epochs: 3
    batch_size: 2048
    discount: 0.999
    gae_lambda: 0.95
    clip: 0.2 # the authors' code
    value_clip: 0.2
    value_weight: 0.5
    entropy_weight: 0.01
    max_grad_norm: 0.5
    normalize_observations: false
    normalize_rewards: false # the authors' code does normalise them
data: # the game, the levels and the budget are from the authors' code
  tasks: [procgen/bigfish]
  num_envs: 64
  rounds: 10
  steps_per_task: 1_638_400
  procgen: {mode: easy, levels: 1, start_level: 5}
  redraw:
    - class_path: LevelOffset
      init_args: {offset: 5}
trainer:
  callbacks:
    - class_path: PlasticityMetrics
