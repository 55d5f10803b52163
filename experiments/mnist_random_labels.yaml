# Memorising MNIST with new random labels, 60 times, as in Surdej et al. 2025.
# The paper gives the number of tasks. All other values are ours.
model:
  class_path: Classifier
  init_args:
    hidden: [256, 256]
    optimizer: adam
    learning_rate: 1e-3
    batch_size: 128
data:
  tasks: [dataset/mnist]
  dataset: {samples: 2048}
  rounds: 60
  steps_per_task: 204_800 # 100 epochs
  redraw:
    - class_path: ShuffledLabels
      init_args: {by: sample}
