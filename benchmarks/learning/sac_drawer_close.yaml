# TD-MPC2's SAC reports a success of 1.0 for the greedy policy after 200,000 simulator steps.
# The protocol is theirs. Its repository has no SAC, so the other settings are our defaults.
model:
  class_path: SAC
  init_args: {warmup_steps: 1000, discount: 0.95}
data: {tasks: [metaworld/drawer-close], action_repeat: 2, steps_per_task: 100_000}
trainer:
  callbacks:
    - class_path: Evaluation
      init_args: {every: 10_000, episodes: 10}
