# SAC with ten updates a step on a MetaWorld task, as in Surdej et al. 2025.
# Values are the paper's unless a comment names another source. Add fragments such as
# callbacks/constrained_rational.yaml or callbacks/bronet.yaml. The paper has a run for each of 15
# tasks, and names few. These are BRO's (Nauman et al. 2024), whose critic it uses.
# Tasks: assembly, basketball, button-press, coffee-pull, coffee-push, disassemble, hammer,
# hand-insert, lever-pull, pick-place-wall, push, push-back, reach, stick-pull, sweep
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
