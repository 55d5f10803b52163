# Resets a unit that has been silent for unusually long, by its own history.
# Farias and Jozefiak 2025.
trainer:
  callbacks+:
    - class_path: SelfNormalizedResets
      init_args:
        threshold: 10_000
        max_threshold: 20_000
        quantile: 0.99
        every: 10_000
        unit: updates
        targets: all
        min_threshold: auto # 100, or 10_000 with PQN
