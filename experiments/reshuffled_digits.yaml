# Plasticity lost in seconds: a narrow network memorises 512 digits with new labels, 12 times.
# It needs the `dataset` extra. The problem is that of Surdej et al. 2025, and all values are ours.
model:
  class_path: Classifier
  init_args:
    hidden: [32, 32]
    optimizer: adam
    learning_rate: 1e-3
    batch_size: 64
data:
  tasks: [dataset/mnist-5k]
  dataset: {samples: 512}
  rounds: 12
  steps_per_task: 25_600 # 50 epochs
  redraw:
    - class_path: ShuffledLabels
      init_args: {by: sample}
