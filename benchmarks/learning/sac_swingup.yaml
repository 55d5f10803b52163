# TD-MPC2's SAC reports 835 (826 to 845) for the greedy policy after 100,000 simulator steps.
# The protocol is theirs. Its repository has no SAC, so the model's settings are ours.
model:
  class_path: SAC
  init_args: {warmup_steps: 2500, learning_rate: 1e-3, initial_temperature: 0.1}
data: {tasks: [dmc/cartpole-swingup], action_repeat: 2, steps_per_task: 50_000}
trainer:
  callbacks:
    - class_path: Evaluation
      init_args: {every: 10_000, episodes: 10}
