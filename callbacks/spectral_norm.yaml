# Divides each hidden layer's weights, or its outputs, by their largest singular value.
# Miyato et al. 2018, as used by Surdej et al. 2025, B.5 and B.6.
trainer:
  callbacks+:
    - class_path: SpectralNorm
      init_args:
        where: weights
        targets: all
        layers: auto # all, or last with TD3, SAC and PQN
