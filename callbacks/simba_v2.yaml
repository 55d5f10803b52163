# Simba with features and weights held on the unit sphere.
# Lee et al. 2025, with the sizes of Simba.
trainer:
  callbacks+:
    - class_path: SimbaV2
      init_args:
        hidden: null # one block for each entry of model.hidden
        targets: all
        head_scale: auto # 1, or 10 with PQN
