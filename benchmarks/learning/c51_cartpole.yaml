# The settings of CleanRL's c51.py, which reports 481.20 ± 20.53.
model:
  class_path: C51
  init_args:
    hidden: [120, 84]
    learning_rate: 2.5e-4
    adam_eps: 7.8125e-5
    batch_size: 128
    buffer_size: 10_000
    warmup_steps: 10_000
    updates_per_step: 0.1
    target_every: 500
    atoms: 101
    min_return: -100
    max_return: 100
    final_epsilon: 0.05
    exploration_fraction: 0.5
data: {tasks: [gym/CartPole-v1], steps_per_task: 500_000}
