# The quickstart's problem, made cheap enough to try every method on: PPO, five short tasks.
# The scenario follows Muppidi et al. 2024, and all values but the offset's are ours.
model:
  class_path: PPO
  init_args:
    hidden: [64, 64]
    learning_rate: 3e-3
    rollout_steps: 32
    epochs: 4
    batch_size: 128
    entropy_weight: 0.01
    value_clip: null
    max_grad_norm: null
    normalize_observations: false # a normaliser would remove the offset
    normalize_rewards: false
data:
  tasks: [gym/CartPole-v1]
  num_envs: 8
  rounds: 5
  steps_per_task: 12_288
  redraw:
    - class_path: ObservationOffset
      init_args: {std: 2.0}
