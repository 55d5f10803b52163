# The settings of RL Baselines3 Zoo, which reports -157.0 ± 88.7 for the greedy policy.
model:
  class_path: SAC
  init_args: {init: uniform, learning_rate: 1e-3, warmup_steps: 100}
data: {tasks: [gym/Pendulum-v1], steps_per_task: 20_000}
trainer:
  callbacks:
    - class_path: Evaluation
      init_args: {every: null, episodes: 100}
