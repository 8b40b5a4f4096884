# The Atari half of Schmied 2022, "Self-supervision, Data Augmentation and Online fine-tuning for
# Offline RL": 504 runs. docs/thesis.md has its cost, and the readings taken where it is silent.
name: thesis-atari
seeds: [42, 2509, 3333]
tasks:
  Breakout: {data: breakout-medium-v0, env_options: &play {sticky_actions: false, noop_max: 30}}
  Pong: {data: pong-medium-v0, env_options: *play}
  QBert: {data: qbert-medium-v0, env_options: *play}
  Seaquest: {data: seaquest-medium-v0, env_options: *play}

train: {steps: 2500000, snapshot_every: 20000, batch_size: 32, hidden: [512], target_every: 2000, reward_clip: 1}
evaluate: {episodes: 5, epsilon: 0.001}
keep_snapshots: 2  # the midpoint's and the last

baseline: CQL
interval: percentile
normalise: {random: Random, expert: Online DQN}
published: {file: published/thesis.csv, source: Schmied 2022}

methods:
  Random: {agent: random, evaluate: {episodes: 100}}
  Offline DQN: {agent: dqn, critic_lr: 0.0000625, adam_epsilon: 0.0003125}
  Online DQN: {like: Offline DQN, online: &online {warmup: 20000, buffer_size: 1000000, epsilon: {start: 1, end: 0.01, steps: 250000}}}
  Online DQN, u_i=1: {like: Online DQN}
  Online DQN, u_i=4: {like: Online DQN, online: {update_every: 4}}  # table A.1 calls this one "Online DQN"
  Online DQN, online_steps=4M: {like: "Online DQN, u_i=4", steps: 4000000}
  BC: {agent: bc, lr: 0.001, logit_penalty: 0.5}
  CQL: {agent: cql, alpha: 4.0, quantiles: 200, critic_lr: 0.00005, adam_epsilon: 0.0003125}
  CQL, alpha=1.0: {like: CQL, alpha: 1.0}
  CQL, alpha=2.0: {like: CQL, alpha: 2.0}
  CQL, alpha=4.0: {like: CQL}
  CQL, alpha=8.0: {like: CQL, alpha: 8.0}

  Crop: {like: CQL, augment: crop}
  Crop, same, no_c_aug: {like: Crop, augment: {same: true, no_c_aug: true}}
  Crop, k_aug=2, same, no_c_aug: {like: "Crop, same, no_c_aug", augment: {k_aug: 2}}
  Crop, alpha=2.0, same: {like: Crop, alpha: 2.0, augment: {same: true}}
  Crop, alpha=2.0, k_aug=2, same, no_c_aug: {like: "Crop, k_aug=2, same, no_c_aug", alpha: 2.0}
  Crop, alpha=8.0, same: {like: "Crop, alpha=2.0, same", alpha: 8.0}
  Crop, p_aug=0.5: {like: Crop, augment: {p_aug: 0.5}}
  Crop, p_aug=0.5, same: {like: "Crop, p_aug=0.5", augment: {same: true}}
  Crop, p_aug=0.5, k_aug=2, same, no_c_aug: {like: "Crop, k_aug=2, same, no_c_aug", augment: {p_aug: 0.5}}
  Crop, p_aug=0.5, alpha=2.0, k_aug=2, same, no_c_aug: {like: "Crop, p_aug=0.5, k_aug=2, same, no_c_aug", alpha: 2.0}

  Shift: {like: CQL, augment: shift}
  Shift, same: {like: Shift, augment: {same: true}}
  Shift, k_aug=2, same: {like: "Shift, same", augment: {k_aug: 2}}
  Shift, alpha=2.0, k_aug=2, same: {like: "Shift, k_aug=2, same", alpha: 2.0}
  Shift, p_aug=0.5: {like: Shift, augment: {p_aug: 0.5}}
  Shift, p_aug=0.5, same: {like: "Shift, same", augment: {p_aug: 0.5}}

  Cut: {like: CQL, augment: cutout}
  Cut, same: {like: Cut, augment: {same: true}}
  Cut, p_aug=0.5: {like: Cut, augment: {p_aug: 0.5}}
  Cut, p_aug=0.5, same: {like: "Cut, same", augment: {p_aug: 0.5}}

  CURL, LN: {like: CQL, hidden: [256], ssl: {kind: curl, normalise: layer}}
  CURL, alpha=2.0, LN: {like: "CURL, LN", alpha: 2.0}
  CURL, Crop, LN: {like: "CURL, LN", augment: crop}
  CURL, Crop, same, LN: {like: "CURL, Crop, LN", augment: {same: true}}
  CURL, Crop, no_c_aug, LN: {like: "CURL, Crop, LN", augment: {no_c_aug: true}}
  CURL, Crop, alpha=2.0, same, LN: {like: "CURL, Crop, same, LN", alpha: 2.0}
  SPR, Re-norm: {like: CQL, hidden: [256], ssl: {kind: spr, normalise: min_max}}
  SPR, Crop, same, Re-norm: {like: "SPR, Re-norm", augment: {kind: crop, same: true}}

  Off-on: {like: CQL, online: {<<: *online, after: 750000, offline_share: 0, alpha: 0}}
  Off-on, on_alpha=4.0: {like: Off-on, online: {alpha: 4.0}}
  Off-on, on_alpha=4.0, half_every=5: {like: "Off-on, on_alpha=4.0", online: {alpha_decay: 0.5, alpha_decay_every: 50000}}
  Off-on, on_alpha=4.0, decay_every=1000: {like: "Off-on, on_alpha=4.0", online: {alpha_decay: 0.99, alpha_decay_every: 1000}}
  Off-on, on_alpha=4.0, zero_after=10: {like: "Off-on, on_alpha=4.0", online: {alpha_decay: 0, alpha_decay_every: 100000}}

tables:
  "4.2": {show: datasets}
  "5.2": {title: Baselines on Atari, methods: [Offline DQN, BC, CQL], show: normalised}
  A.1: &budgets
    title: Online DQN's budget
    methods: ["Online DQN, u_i=4", "Online DQN, *"]
    captions: {"Online DQN, u_i=4": Online DQN}
  A.4: {like: "5.2", methods: [Random, Offline DQN, Online DQN, BC, CQL], show: both}
  A.5: {title: The weight α on Atari, methods: ["CQL, alpha=*"], show: both, at: [final]}
  A.8: {title: Augmentation on Atari, methods: [CQL, Crop*, Shift*, Cut*]}
  A.9: {like: A.8, show: normalised}
  A.16: {title: CURL and SPR on Atari, methods: [CQL, CURL*, SPR*]}
  A.17: {like: A.16, show: normalised}
  A.20: {title: Online fine-tuning on Atari, methods: [CQL, Online DQN, Off-on*]}
  A.21: {like: A.20, show: normalised}

figures:
  "5.2": {title: Baselines, methods: [Online DQN, Offline DQN, BC, CQL]}
  "5.7": {title: Augmentation, methods: [CQL, Crop*, Shift*, Cut*], show: intervals}
  "5.14": {title: CURL and SPR, methods: [CQL, CURL*, SPR*], show: intervals}
  "5.17": {title: Online fine-tuning, methods: [CQL, Online DQN, Off-on*]}
  "5.18": {like: "5.17", show: intervals, improvement: true}
  A.1: *budgets
  A.4: {title: The weight α, methods: ["CQL, alpha=*"]}
  A.5: {like: A.4, show: intervals, improvement_of: "CQL, alpha=2.0"}
  A.6: {like: "5.7", title: The five best augmentations, show: curves, best: 5}
  A.7: {title: CURL, methods: [CQL, CURL*]}
  A.8: {title: SPR, methods: [CQL, SPR*]}
