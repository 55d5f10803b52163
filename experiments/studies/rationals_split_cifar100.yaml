# ReLU against both rationals on Split CIFAR-100.
# Surdej et al. 2025, D.1. The seeds are ours.
base: experiments/split_cifar100.yaml
variants:
  ReLU:
  Original: callbacks/rational.yaml
  Constrained: callbacks/constrained_rational.yaml
seeds: 5
