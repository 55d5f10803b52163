# Sends episodes, metrics, the config and the final model to Weights & Biases.
trainer:
  logger+:
    - class_path: WandB
      init_args:
        project: null # $WANDB_PROJECT, or else plasticine
        entity: null
        group: null # in a sweep, the study's name
        tags: null
        mode: null # offline keeps everything in the run folder
