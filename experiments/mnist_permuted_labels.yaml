# MNIST with its classes renamed every 50 epochs: the degree study of Surdej et al. 2025.
# The paper gives the epochs. The model's values are ours, and so is reading its permuted labels as
# renamed classes; `by: sample` is the other reading.
model:
  class_path: Classifier
  init_args:
    hidden: [256, 256]
    optimizer: adam
    learning_rate: 1e-3
    batch_size: 128
data:
  tasks: [dataset/mnist]
  rounds: 10
  steps_per_task: 3_000_000 # 50 epochs
  redraw:
    - class_path: ShuffledLabels
      init_args: {by: class}
