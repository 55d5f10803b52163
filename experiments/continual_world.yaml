# SAC on the ten MetaWorld tasks of Continual World's CW10 (Wołczyk et al. 2021).
# Values are those of its code, with these departures: v3 tasks; one head for all tasks; ReLU
# and no LayerNorm, where it has Leaky ReLU and one; and random actions only at the start of the
# first task. The warm-up's length and the evaluation's episodes are ours.
model:
  class_path: SAC
  init_args:
    hidden: [256, 256, 256, 256]
    learning_rate: 1e-3
    batch_size: 128
    buffer_size: 1_000_000
    warmup_steps: 10_000
    updates_per_step: 1
    discount: 0.99
    target_rate: 0.005
    target_entropy: -1.0 # a deviation of 0.089
data:
  tasks:
    - metaworld/hammer
    - metaworld/push-wall
    - metaworld/faucet-close
    - metaworld/push-back
    - metaworld/stick-pull
    - metaworld/handle-press-side
    - metaworld/push
    - metaworld/shelf-place
    - metaworld/window-close
    - metaworld/peg-unplug-side
  steps_per_task: 1_000_000
  metaworld: {episode_steps: 200}
  keep_replay: never
  keep_optimizer: false
trainer:
  callbacks:
    - class_path: Evaluation
      init_args: {every: 20_000, episodes: 10, tasks: all, greedy: false}
