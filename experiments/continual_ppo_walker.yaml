# PPO on Walker stand, walk and run, twice. It is not in the paper.
# Values are those of the Plasticine authors' 2026 code, except that time limits bootstrap and each
# task has fresh episode seeds.
model:
  class_path: PPO
  init_args:
    hidden: [256, 256]
    activation: relu
    init: orthogonal
    learning_rate: 3e-4
    adam_eps: 1e-5
    rollout_steps: 2048
    epochs: 10
    batch_size: 64
    discount: 0.99
    gae_lambda: 0.95
    clip: 0.2
    value_clip: 0.2
    value_weight: 0.5
    entropy_weight: 0.0
    max_grad_norm: 0.5
    normalize_observations: true
    normalize_rewards: true
data:
  tasks: [dmc/walker-stand, dmc/walker-walk, dmc/walker-run]
  rounds: 2
  steps_per_task: 999_424
  keep_normalizers: false
trainer:
  callbacks:
    - class_path: PlasticityMetrics
