# Forgetting and forward transfer on Continual World's CW10, with and without three methods.
# The scores are those of Wołczyk et al. 2021. The methods and the seeds are ours.
base: experiments/continual_world.yaml
variants:
  Fine-tuning:
  LayerNorm: callbacks/layer_norm.yaml
  ReDo: callbacks/redo.yaml
  Regenerative: callbacks/regenerative.yaml
seeds: 5
scratch: Fine-tuning
