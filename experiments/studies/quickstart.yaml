# Plasticity lost and restored in a few minutes: PPO on a CartPole whose observations shift.
# The rate is the experiment's, which is high, and is not tuned for each method.
base: [experiments/quickstart.yaml, callbacks/metrics.yaml, callbacks/evaluation.yaml]
overrides:
  trainer.accelerator: cpu # networks this small gain nothing from a GPU
  PlasticityMetrics.every: 3072
  Evaluation: {every: null, episodes: 2, tasks: all}
variants:
  Adam:
  LayerNorm: callbacks/layer_norm.yaml
  Shrink and perturb: callbacks/shrink_perturb.yaml
  TRAC: callbacks/trac.yaml
seeds: 4
scratch: Adam
report: {returns: training}
