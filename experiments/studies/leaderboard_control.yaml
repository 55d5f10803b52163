# Every method under PPO, on CartPole and Acrobot with shifting observations.
# Only the learning rate is tuned. A task has about 400 updates, far fewer than the methods' authors
# had in mind, so defaults that would then do next to nothing are scaled. Those values are ours.
base:
  - experiments/shifting_control.yaml
  - callbacks/metrics.yaml
  - callbacks/grama.yaml
  - callbacks/churn.yaml
  - callbacks/ntk.yaml
  - callbacks/plasticity_probe.yaml
overrides:
  trainer.accelerator: cpu # networks this small gain nothing from a GPU
  PlasticityMetrics: {every: null, samples: 512}
  GraMa.every: null
  Churn: {every: null, samples: 256}
  NTK: {every: null, samples: 128}
  PlasticityProbe: {samples: 64, batch_size: 64, updates: 50, repeats: 1}
variants:
  No method:
  Fresh network:
    fragments: callbacks/reset.yaml
    overrides: {Reset.layers: all}

  Last-layer reset: callbacks/reset.yaml
  Shrink and perturb: callbacks/shrink_perturb.yaml
  Soft shrink and perturb:
    fragments: callbacks/soft_shrink_perturb.yaml
    overrides: {SoftShrinkPerturb: {shrink: 0.999, perturb: 0.001}}
  Plasticity injection:
    fragments: callbacks/plasticity_injection.yaml
    overrides: {PlasticityInjection: {layers: 2, every: 1, unit: switches}}
  ReDo:
    fragments: callbacks/redo.yaml
    overrides: {ReDo.every: 100}
  ReGraMa:
    fragments: callbacks/regrama.yaml
    overrides: {ReGraMa.every: 100}
  Continual backprop:
    fragments: callbacks/continual_backprop.yaml
    overrides: {ContinualBackprop.rate: 0.001}
  Self-normalised resets:
    fragments: callbacks/self_normalized_resets.yaml
    overrides: {SelfNormalizedResets.every: 1000}

  LayerNorm: callbacks/layer_norm.yaml
  Normalise and project: callbacks/normalize_project.yaml
  Spectral norm: callbacks/spectral_norm.yaml
  Weight clipping: callbacks/weight_clipping.yaml

  L2: callbacks/l2.yaml
  Weight decay:
    fragments: callbacks/weight_decay.yaml
    overrides: {WeightDecay.strength: 0.1}
  Regenerative: callbacks/regenerative.yaml
  Parseval: callbacks/parseval.yaml
  Spectral regularisation: callbacks/spectral_regularization.yaml
  C-CHAIN: callbacks/c_chain.yaml
  PFO: callbacks/pfo.yaml

  Leaky ReLU: callbacks/leaky_relu.yaml
  CReLU: callbacks/crelu.yaml
  Fourier features: callbacks/fourier_features.yaml
  AID: callbacks/aid.yaml
  Rational: callbacks/rational.yaml
  Constrained rational: callbacks/constrained_rational.yaml

  TRAC: callbacks/trac.yaml
  Adam-Rel: callbacks/adam_rel.yaml
  SAM: callbacks/sam.yaml
  UPGD: callbacks/upgd.yaml
  Kron: callbacks/kron.yaml
  Muon:
    fragments: callbacks/muon.yaml
    space: # its hidden layers have a rate of their own
      model.learning_rate: [3e-3]
      Muon.learning_rate: [3e-3, 1e-2, 3e-2]

  BroNet:
    fragments: callbacks/bronet.yaml
    overrides: {BroNet.targets: all}
  Simba: callbacks/simba.yaml
  SimbaV2: callbacks/simba_v2.yaml

  LayerNorm + L2: [callbacks/layer_norm.yaml, callbacks/l2.yaml]
  LayerNorm + shrink and perturb: [callbacks/layer_norm.yaml, callbacks/shrink_perturb.yaml]
  CReLU + regenerative: [callbacks/crelu.yaml, callbacks/regenerative.yaml]
grid:
  data.tasks: [gym/CartPole-v1, gym/Acrobot-v1]
tune:
  trials: 3
  seeds: 1
  space:
    model.learning_rate: [1e-3, 3e-3, 1e-2]
seeds: 5
report: {score: auc}
