# The settings of CleanRL's pqn.py, which reports 495.13 ± 6.89.
model:
  class_path: PQN
  init_args:
    loss_scale: 1.0 # as in CleanRL, without the authors' factor of 1/2
    hidden: [120, 84]
    optimizer: radam
    learning_rate: 2.5e-4
    anneal_learning_rate: true
    rollout_steps: 128
    epochs: 4
    batch_size: 128
    q_lambda: 0.65
    final_epsilon: 0.05
    exploration_fraction: 0.5
data:
  tasks: [gym/benchmarks.ending_limit:CartPoleLimitEnds-v1] # from the root of the repository
  num_envs: 4
  steps_per_task: 500_000
trainer:
  callbacks: [LayerNorm]
