# PPO on one level, as in the level shift, with half the channels and smaller rollouts.
model:
  class_path: PPO
  init_args:
    conv_channels: [8, 16, 16]
    encoder_hidden: [256]
    hidden: []
    learning_rate: 5e-4
    rollout_steps: 128
    epochs: 3
    batch_size: 256
    discount: 0.999
    entropy_weight: 0.01
    normalize_observations: false
    normalize_rewards: false
data:
  tasks: [procgen/starpilot]
  procgen: {levels: 1, start_level: 5}
  num_envs: 16
  steps_per_task: 150_000
