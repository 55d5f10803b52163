# CIFAR-100 as 20 tasks of five classes, as in Surdej et al. 2025, D.1.
# The optimizer, its rate, the batch and the one head for all 100 classes are ours.
model:
  class_path: Classifier
  init_args:
    hidden: [512, 512]
    optimizer: adam
    learning_rate: 1e-3
    batch_size: 128
data:
  tasks: [dataset/cifar100]
  rounds: 20
  steps_per_task: 125_000 # 50 epochs
  redraw:
    - class_path: ClassSplit
      init_args: {classes: 5}
