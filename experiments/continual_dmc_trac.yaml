# Continual DeepMind Control with TRAC: the task-shift scenario of Yuan et al. 2025, E.2.2.
# Values are the paper's (Table 4) unless a comment names another source.
model:
  class_path: TD3
  init_args:
    hidden: [256, 256] # the authors' code
    activation: relu
    init: orthogonal
    learning_rate: 1e-4
    batch_size: 256
    buffer_size: 1_000_000
    warmup_steps: 10_000
    discount: 0.99
    target_rate: 0.005
    actor_delay: 2
    exploration_noise: 0.1 # the authors' code
    target_noise: 0.2
    target_noise_clip: 0.5
    normalize_observations: true # changed: the paper's observations are raw
data:
  tasks: [dmc/dog-stand, dmc/dog-walk, dmc/dog-trot, dmc/dog-run, dmc/dog-fetch]
  order: shuffled
  rounds: 2 # ours: the paper gives no budget
  steps_per_task: 1_000_000 # ours
  keep_replay: same_task # ours: emptied when the reward changes; the authors' code keeps it
trainer:
  callbacks:
    - class_path: TRAC
      init_args:
        targets: all
        max_scale: 1.0 # changed: TRAC's is unbounded; the paper's C.5.1 implies this limit
    - class_path: LayerNorm # changed: the paper's baseline has none
    - class_path: PlasticityMetrics
