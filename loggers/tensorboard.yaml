# Writes episodes and metrics for TensorBoard, into the run folder.
trainer:
  logger+:
    - class_path: TensorBoard
