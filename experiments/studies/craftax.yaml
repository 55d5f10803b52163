# The twelve methods of Yuan et al. 2025 on Craftax.
# Each has its fragment's defaults. The number of seeds is ours.
base: experiments/craftax.yaml
variants:
  No method:
  Shrink and perturb: callbacks/soft_shrink_perturb.yaml
  Plasticity injection: callbacks/plasticity_injection.yaml
  ReDo: callbacks/redo.yaml
  Layer reset:
    fragments: callbacks/reset.yaml
    overrides:
      Reset: {every: 65_536_000, unit: steps} # the authors' code: 1,000 rollouts
  LayerNorm: callbacks/layer_norm.yaml
  Normalize and project: callbacks/normalize_project.yaml
  L2: callbacks/l2.yaml
  Regenerative: callbacks/regenerative.yaml
  Parseval: callbacks/parseval.yaml
  CReLU:
    fragments: callbacks/crelu.yaml
    overrides: {model.activation: relu} # the default, since the method replaces it
  Fourier features:
    fragments: callbacks/fourier_features.yaml
    overrides: {model.activation: relu}
  TRAC: callbacks/trac.yaml
seeds: 5
