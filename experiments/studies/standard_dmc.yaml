# The twelve methods of Yuan et al. 2025 on standard DeepMind Control.
# The base has LayerNorm, so each method is added to it unless it has its own normalisation.
# Each has its fragment's defaults, except TRAC. The number of seeds is ours.
base: experiments/standard_dmc.yaml
variants:
  LayerNorm:
  No method:
    overrides:
      trainer.callbacks: []
      trainer.callbacks+: [PlasticityMetrics]
  Shrink and perturb: callbacks/soft_shrink_perturb.yaml
  Plasticity injection: callbacks/plasticity_injection.yaml
  ReDo: callbacks/redo.yaml
  Layer reset:
    fragments: callbacks/reset.yaml
    overrides:
      Reset: {every: 1_000_000, unit: steps} # ours; the authors' code resets every 1,000 steps
  Normalize and project:
    overrides:
      trainer.callbacks: []
      trainer.callbacks+: [NormalizeProject, PlasticityMetrics]
  L2: callbacks/l2.yaml
  Regenerative: callbacks/regenerative.yaml
  Parseval: callbacks/parseval.yaml
  CReLU: callbacks/crelu.yaml
  Fourier features: callbacks/fourier_features.yaml
  TRAC:
    fragments: callbacks/trac.yaml
    overrides: {TRAC.targets: all, TRAC.max_scale: 1.0} # as in the main job
  Paper's settings:
    overrides:
      trainer.callbacks: []
      trainer.callbacks+: [PlasticityMetrics]
      model.normalize_observations: false
  Paper's settings, TRAC:
    overrides:
      trainer.callbacks: []
      trainer.callbacks+: [TRAC, PlasticityMetrics]
      model.normalize_observations: false
      TRAC.max_scale: null
seeds: 5
