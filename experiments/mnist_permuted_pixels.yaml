# Online permuted MNIST, one sample at a time, after Dohare et al. 2024.
# It is their smallest network. The rate, the initialiser and the number of tasks are ours.
model:
  class_path: Classifier
  init_args:
    hidden: [100, 100, 100]
    optimizer: sgd
    learning_rate: 0.01
    batch_size: 1
data:
  tasks: [dataset/mnist]
  rounds: 100
  steps_per_task: 60_000 # one epoch
  redraw: [PermutedPixels]
