# Learns how far from their initial values the weights should be.
# Muppidi et al. 2024.
trainer:
  callbacks+:
    - class_path: TRAC
      init_args:
        betas: [0.9, 0.99, 0.999, 0.9999, 0.99999, 0.999999]
        initial_scale: auto # 1e-8, or 0.01 with PQN
        targets: auto # all, or actor with TD3 and SAC
        max_scale: auto # none, or 1 with TD3, SAC and PQN; null is the published form
