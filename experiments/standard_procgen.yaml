# PPO on all levels of StarPilot: the standard Procgen scenario of Yuan et al. 2025, E.1.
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
data:
  tasks: [procgen/starpilot]
  num_envs: 64
  steps_per_task: 25_000_000
  procgen: {mode: easy, levels: null} # the authors' code
trainer:
  callbacks:
    - class_path: PlasticityMetrics
