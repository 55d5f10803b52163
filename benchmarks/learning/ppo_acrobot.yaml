# The settings of CleanRL's ppo.py, which reports -86.36 ± 1.32.
model:
  class_path: PPO
  init_args:
    hidden: [64, 64]
    activation: tanh
    learning_rate: 2.5e-4
    anneal_learning_rate: true
    rollout_steps: 128
    epochs: 4
    batch_size: 128
    entropy_weight: 0.01
    normalize_observations: false
    normalize_rewards: false
data: {tasks: [gym/Acrobot-v1], num_envs: 4, steps_per_task: 500_000}
