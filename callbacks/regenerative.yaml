# Pulls the weights towards their initial values (L2 Init).
# Kumar et al. 2023.
trainer:
  callbacks+:
    - class_path: Regenerative
      init_args:
        strength: auto # 0.01, or 1e-4 with TD3, SAC and C51
        squared: true
        targets: all
