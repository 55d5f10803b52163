# Shrinks the weights and adds fresh ones, on a schedule.
# Ash and Adams 2020, with the shares of Juliani and Ash 2024.
trainer:
  callbacks+:
    - class_path: ShrinkPerturb
      init_args:
        shrink: auto # 0.5, or 0.8 with PQN
        perturb: auto # 0.5, or 0.2 with PQN
        every: 1
        unit: switches
        targets: all
