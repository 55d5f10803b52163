# ReLU against both rationals as SAC makes more updates a step.
# Surdej et al. 2025, 3.1. The ratios are ours, and the tasks are the two that the paper names.
base: [experiments/sac_dmc.yaml, callbacks/overestimation.yaml]
variants:
  ReLU:
  Original: [callbacks/rational.yaml, callbacks/rational_metrics.yaml]
  Constrained: [callbacks/constrained_rational.yaml, callbacks/rational_metrics.yaml]
grid:
  model.updates_per_step: [1, 2, 5, 10, 20]
  data.tasks: [dmc/dog-trot, metaworld/sweep]
seeds: 5
