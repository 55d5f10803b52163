# No method against TRAC and the leaderboard's two leaders, on a stream of Walker's tasks.
# Each has its fragment's defaults and the experiment's learning rate: nothing is tuned.
base: [experiments/continual_walker.yaml, callbacks/metrics.yaml]
overrides:
  trainer.accelerator: cpu # networks this small gain nothing from a GPU
variants:
  No method:
  TRAC: callbacks/trac.yaml
  Fourier features: callbacks/fourier_features.yaml
  Shrink and perturb: callbacks/shrink_perturb.yaml
seeds: 3
