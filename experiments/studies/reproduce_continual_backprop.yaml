# Backprop against continual backprop on permuted images, as in Dohare et al. 2024.
# The network and the stream's length are theirs. They learn MNIST one sample at a time; this learns
# Fashion-MNIST in batches of 32, at a rate that is ours.
base: [experiments/mnist_permuted_pixels.yaml, callbacks/metrics.yaml]
overrides:
  trainer.accelerator: cpu # networks this small gain nothing from a GPU
  model: {batch_size: 32, learning_rate: 0.1}
  data.tasks: dataset/fashion-mnist
  PlasticityMetrics.every: null
variants:
  Backprop:
  Continual backprop:
    fragments: callbacks/continual_backprop.yaml
    overrides: {ContinualBackprop.rate: 3e-4} # about 1e-5 a sample, the middle of their three
seeds: 3
report: {score: auc}
