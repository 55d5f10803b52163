# experiments/craftax.yaml with smaller networks and rollouts, and 0.3% of the budget.
model:
  class_path: PPO
  init_args:
    hidden: [128, 128]
    activation: tanh
    learning_rate: 5e-4
    rollout_steps: 32
    epochs: 4
    batch_size: 256
    gae_lambda: 0.8
    entropy_weight: 0.01
    max_grad_norm: 1.0
    normalize_observations: false
    normalize_rewards: false
data: {tasks: [craftax/symbolic], num_envs: 64, steps_per_task: 300_000}
