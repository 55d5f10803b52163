# ReLU against both rationals, with low and high coefficients, on digits with reshuffled labels.
# Surdej et al. 2025, 4.3 and 5.1, on the leaderboard's small problem, for the paper's 60 tasks.
# The paper gives no width, and the outcome turns on it, so there are two.
base: [experiments/reshuffled_digits.yaml, callbacks/metrics.yaml]
overrides:
  trainer.accelerator: cpu # networks this small gain nothing from a GPU
  data.rounds: 60
  PlasticityMetrics.every: null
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
grid:
  width:
    narrow:
    wide:
      overrides:
        model.hidden: [128, 128]
        compile: true # faster, though just short of the length at which `auto` compiles
seeds: 3
report: {score: auc}
