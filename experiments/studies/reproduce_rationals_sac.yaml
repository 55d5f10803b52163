# Output growth and overestimation of both rationals under SAC, at ten updates a step on sweep.
# Surdej et al. 2025, 3.1 and 4.2, with 7,000 steps of its million, and a quarter of its width and of
# its batch. Each rational has the initialisation that the paper fits to Leaky ReLU.
base: [experiments/sac_metaworld.yaml, callbacks/overestimation.yaml, callbacks/metrics.yaml]
overrides:
  trainer.accelerator: cpu # networks this small gain nothing from a GPU
  model: {hidden: [64, 64], batch_size: 64, warmup_steps: 2000}
  data.steps_per_task: 7000
  Evaluation: {every: null, episodes: 5}
  Overestimation: {every: 1000, pairs: 280}
  PlasticityMetrics.every: 1000
variants:
  ReLU:
  Original:
    fragments: [callbacks/rational.yaml, callbacks/rational_metrics.yaml]
    overrides: {RationalMetrics.every: 1000}
  Constrained:
    fragments: [callbacks/constrained_rational.yaml, callbacks/rational_metrics.yaml]
    overrides: {RationalMetrics.every: 1000}
seeds: 3
