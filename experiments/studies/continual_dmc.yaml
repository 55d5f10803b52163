# The twelve methods of Yuan et al. 2025 on DeepMind Control's task shift.
# Each method is added to the base's LayerNorm, unless it has its own normalisation.
# Each has its fragment's defaults, except TRAC. The number of seeds is ours.
base: experiments/continual_dmc.yaml
overrides: # removes the base's LayerNorm, which the variants list instead
  trainer.callbacks: []
  trainer.callbacks+: [PlasticityMetrics]
variants:
  LayerNorm: callbacks/layer_norm.yaml
  No method:
  Shrink and perturb: [callbacks/layer_norm.yaml, callbacks/soft_shrink_perturb.yaml]
  Plasticity injection: [callbacks/layer_norm.yaml, callbacks/plasticity_injection.yaml]
  ReDo: [callbacks/layer_norm.yaml, callbacks/redo.yaml]
  Layer reset: [callbacks/layer_norm.yaml, callbacks/reset.yaml] # ours: at each switch
  Normalize and project: callbacks/normalize_project.yaml
  L2: [callbacks/layer_norm.yaml, callbacks/l2.yaml]
  Regenerative: [callbacks/layer_norm.yaml, callbacks/regenerative.yaml]
  Parseval: [callbacks/layer_norm.yaml, callbacks/parseval.yaml]
  CReLU: [callbacks/layer_norm.yaml, callbacks/crelu.yaml]
  Fourier features: [callbacks/layer_norm.yaml, callbacks/fourier_features.yaml]
  TRAC:
    fragments: [callbacks/layer_norm.yaml, callbacks/trac.yaml]
    overrides: {TRAC.targets: all, TRAC.max_scale: 1.0} # as in the main job
  Paper's settings:
    overrides: {model.normalize_observations: false}
  Paper's settings, TRAC:
    fragments: callbacks/trac.yaml
    overrides: {model.normalize_observations: false, TRAC.max_scale: null}
seeds: 5
