# PPO on Craftax-Symbolic: the open-ended scenario of Yuan et al. 2025, E.3.
# Values are the paper's (Table 5) unless a comment names another source.
# It needs 16 GB of memory.
model:
  class_path: PPO
  init_args:
    hidden: [512, 512, 512] # the authors' code
    activation: tanh # the authors' code
    init: orthogonal
    learning_rate: 2e-4
    anneal_learning_rate: true # the authors' code
    rollout_steps: 64
    epochs: 4
    batch_size: 8192
    discount: 0.99
    gae_lambda: 0.8
    clip: 0.2 # the authors' code
    value_clip: 0.2
    value_weight: 0.5
    entropy_weight: 0.01
    max_grad_norm: 1.0
    normalize_observations: false
    normalize_rewards: false
data:
  tasks: [craftax/symbolic]
  num_envs: 1024
  steps_per_task: 100_000_000
trainer:
  callbacks:
    - class_path: PlasticityMetrics
      init_args: {dormant_threshold: 0.05} # the authors' code
