# SR-SAC on a MetaWorld task: the runs with resets of Surdej et al. 2025.
# It is experiments/sac_metaworld.yaml, which lists the tasks, with all networks and the
# temperature reset.
model:
  class_path: SAC
  init_args:
    hidden: [256, 256]
    init: orthogonal # ours
    learning_rate: 3e-4
    batch_size: 256
    buffer_size: 1_000_000
    warmup_steps: 10_000
    updates_per_step: 10
    discount: 0.99
    target_rate: 0.005
    initial_temperature: 1.0
    target_entropy: -0.5 # ours: the value of the JAXRL code on which SR-SAC builds
data:
  tasks: [metaworld/sweep]
  steps_per_task: 1_000_000
  metaworld: {episode_steps: 200} # BRO's code, which has the v2 tasks where these are v3
trainer:
  callbacks:
    - class_path: Evaluation # ours
      init_args: {every: 25_000}
    - class_path: Reset
      init_args: {layers: all, every: 2_560_000, unit: updates} # D'Oro et al. 2023
