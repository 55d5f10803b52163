# Keeps the rows of each hidden weight matrix orthogonal.
# Chung et al. 2024.
trainer:
  callbacks+:
    - class_path: Parseval
      init_args:
        strength: auto # 0.001, or 1e-4 with PQN
        scale: 2.0
        squared: true
        diagonal: false
        targets: all
