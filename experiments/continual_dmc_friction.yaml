# Quadruped with a new friction each round: the dynamics shift of Yuan et al. 2025, E.2.2.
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
  tasks: [dmc/quadruped-walk] # the authors' code; the paper names only the Quadruped
  rounds: 10 # the authors' code
  steps_per_task: 1_000_000 # the authors' code
  redraw:
    - class_path: Friction
      init_args: {low: 0.02, high: 2.0}
  keep_replay: same_task # kept, as the reward stays the same; so does the authors' code
trainer:
  callbacks:
    - class_path: LayerNorm # changed: the paper's baseline has none
    - class_path: PlasticityMetrics
