# SAC with ten updates a step on a DeepMind Control task, as in Surdej et al. 2025.
# Values are the paper's unless a comment names another source. Add fragments such as
# callbacks/constrained_rational.yaml or callbacks/bronet.yaml. The paper has a run for each of 15
# tasks, and names few. These are BRO's (Nauman et al. 2024), whose critic it uses.
# Tasks: acrobot-swingup, cheetah-run, dog-run, dog-stand, dog-trot, dog-walk, finger-turn_hard,
# fish-swim, hopper-hop, humanoid-run, humanoid-stand, humanoid-walk, pendulum-swingup,
# quadruped-run, walker-run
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
  tasks: [dmc/dog-trot]
  steps_per_task: 1_000_000
trainer:
  callbacks:
    - class_path: Evaluation # ours
      init_args: {every: 25_000}
