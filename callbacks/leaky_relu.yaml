# Lets a little of each negative input through, so that a silent unit keeps a gradient.
# Maas et al. 2013.
trainer:
  callbacks+:
    - class_path: LeakyReLU
      init_args:
        slope: 0.01
        targets: all
