# ReLU against both rationals, with low and high coefficients, on MNIST with random labels.
# Surdej et al. 2025, 4.3 and 5. The strength of the decay and the seeds are ours.
base: [experiments/mnist_random_labels.yaml, callbacks/ntk.yaml]
overrides: {NTK.every: null}
variants:
  ReLU:
  Original:
    fragments: [callbacks/rational.yaml, callbacks/rational_metrics.yaml]
    overrides: {RationalMetrics.every: null}
    grid:
      Rational.init: [low, high]
  Constrained:
    fragments: [callbacks/constrained_rational.yaml, callbacks/rational_metrics.yaml]
    overrides: {RationalMetrics.every: null}
    grid:
      ConstrainedRational.init: [low, high]
      decay:
        no decay:
        decay: {overrides: {ConstrainedRational.weight_decay: 0.01}}
seeds: 5
