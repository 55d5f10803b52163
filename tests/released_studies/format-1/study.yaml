base: experiments/quickstart.yaml
overrides:
  model: {hidden: [4], epochs: 1}
  data: {steps_per_task: 256, rounds: 2}
  trainer.accelerator: cpu
tune:
  trials: 2
  seeds: 1
  space: {model.learning_rate: [0.01, 0.001]}
seeds: 1
