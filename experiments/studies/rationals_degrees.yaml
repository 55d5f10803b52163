# Rationals of each pair of degrees against ReLU, by the area under the accuracy curve.
# Surdej et al. 2025, Appendix A, where some pairs diverge. The grid's bounds and the seeds are ours.
base: experiments/mnist_permuted_labels.yaml
variants:
  ReLU:
  Original:
    fragments: callbacks/rational.yaml
    overrides: {Rational.init: leaky_relu}
    grid:
      Rational.degrees: [
        [1, 0], [1, 1], [1, 2], [1, 3], [1, 4], [1, 5],
        [2, 0], [2, 1], [2, 2], [2, 3], [2, 4], [2, 5],
        [3, 0], [3, 1], [3, 2], [3, 3], [3, 4], [3, 5],
        [4, 0], [4, 1], [4, 2], [4, 3], [4, 4], [4, 5],
        [5, 0], [5, 1], [5, 2], [5, 3], [5, 4], [5, 5],
        [6, 0], [6, 1], [6, 2], [6, 3], [6, 4], [6, 5],
        [7, 0], [7, 1], [7, 2], [7, 3], [7, 4], [7, 5],
      ]
seeds: 5
report: {score: auc}
