# SPR on an Atari game for 100,000 steps, as in Surdej et al. 2025, Appendix C.
# The paper gives no settings, so values are those of SPR's code (Schwarzer et al. 2021) unless a
# comment says otherwise. It has a run for each of five games.
# Tasks: BattleZone, Jamesbond, NameThisGame, SpaceInvaders, Qbert
model:
  class_path: SPR
  init_args:
    conv_net: nature
    hidden: [512] # ours: both duelling streams read all of it, where each has 256 of its own
    init: uniform
    learning_rate: 1e-4
    adam_eps: 1.5e-4
    batch_size: 32
    warmup_steps: 2000
    updates_per_step: 2 # the paper goes up to 32
    discount: 0.99
    return_steps: 10
    noise_scale: 0.5
    priority_exponent: 0.5
    prediction_steps: 5
    prediction_weight: 5
    target_rate: 1.0
    max_grad_norm: 10
data:
  tasks: [ale/BattleZone]
  steps_per_task: 100_000
  ale:
    frame_skip: 4
    sticky_actions: 0.0
    life_loss_ends_episode: true
    clip_rewards: true
    fire_on_start: false
trainer:
  callbacks:
    - class_path: Evaluation # ours: greedy, where SPR's code acts at random once in 1,000 steps
      init_args: {every: null, episodes: 100}
