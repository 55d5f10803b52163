# ReLU against both rationals under SAC, with resets, LayerNorm, spectral norm and BroNet.
# Surdej et al. 2025, 4.2 and B.5. The tasks are BRO's, as experiments/sac_dmc.yaml explains; its
# settings are also those of experiments/sac_metaworld.yaml.
base: [experiments/sac_dmc.yaml, callbacks/overestimation.yaml, callbacks/ntk.yaml]
variants:
  ReLU:
  Original: [callbacks/rational.yaml, callbacks/rational_metrics.yaml]
  Constrained: [callbacks/constrained_rational.yaml, callbacks/rational_metrics.yaml]
grid:
  resets:
    no resets:
    resets:
      fragments: callbacks/reset.yaml
      overrides:
        Reset: {layers: all, every: 2_560_000, unit: updates} # D'Oro et al. 2023
  network:
    MLP:
    LayerNorm: callbacks/layer_norm.yaml
    spectral norm:
      fragments: callbacks/spectral_norm.yaml
      overrides: {SpectralNorm.layers: all}
    BroNet: callbacks/bronet.yaml
  data.tasks:
    - dmc/acrobot-swingup
    - dmc/cheetah-run
    - dmc/dog-run
    - dmc/dog-stand
    - dmc/dog-trot
    - dmc/dog-walk
    - dmc/finger-turn_hard
    - dmc/fish-swim
    - dmc/hopper-hop
    - dmc/humanoid-run
    - dmc/humanoid-stand
    - dmc/humanoid-walk
    - dmc/pendulum-swingup
    - dmc/quadruped-run
    - dmc/walker-run
    - metaworld/assembly
    - metaworld/basketball
    - metaworld/button-press
    - metaworld/coffee-pull
    - metaworld/coffee-push
    - metaworld/disassemble
    - metaworld/hammer
    - metaworld/hand-insert
    - metaworld/lever-pull
    - metaworld/pick-place-wall
    - metaworld/push
    - metaworld/push-back
    - metaworld/reach
    - metaworld/stick-pull
    - metaworld/sweep
seeds: 5
