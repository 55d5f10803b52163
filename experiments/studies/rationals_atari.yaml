# ReLU against both rationals under SPR, with and without resets, over update ratios.
# Surdej et al. 2025, Appendix C. The ratios below its 32 are ours.
base: experiments/atari_100k.yaml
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
        Reset: {layers: all, every: 40_000, unit: updates} # ours: SR-SPR's interval
  model.updates_per_step: [2, 8, 32]
  data.tasks: [ale/BattleZone, ale/Jamesbond, ale/NameThisGame, ale/SpaceInvaders, ale/Qbert]
seeds: 20
