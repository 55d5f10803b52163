# The published PQN with half the channels and width, two epochs, and a twentieth of the budget.
model:
  class_path: PQN
  init_args:
    loss_scale: 1.0 # as in CleanRL, without the authors' factor of 1/2
    conv_channels: [16, 32, 32]
    hidden: [256]
    optimizer: radam
    learning_rate: 5e-4
    rollout_steps: 32
    epochs: 2
    batch_size: 64
    exploration_fraction: 0.2
data: {tasks: [ale/Breakout], num_envs: 8, steps_per_task: 500_000}
trainer:
  callbacks: [LayerNorm]
