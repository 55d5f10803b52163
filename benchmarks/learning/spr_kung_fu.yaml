# SPR with half the channels and width, half the updates a step, and a fifth of the budget.
model:
  class_path: SPR
  init_args:
    conv_channels: [16, 32, 32]
    hidden: [256]
    learning_rate: 2e-4
    updates_per_step: 1
    target_rate: 0.01 # the authors' value without augmentation
data: {tasks: [ale/KungFuMaster], steps_per_task: 20_000}
trainer:
  callbacks:
    - class_path: Evaluation
      init_args: {every: 10_000, episodes: 10}
