# The MuJoCo half of Schmied 2022, "Self-supervision, Data Augmentation and Online fine-tuning for
# Offline RL": 549 runs. docs/thesis.md has its cost, and the readings taken where it is silent.
#
# Labels keep the thesis's α, which averages over the two critics. `alpha` is per critic: half of it.
name: thesis-mujoco
seeds: [42, 2509, 3333]
tasks: [halfcheetah-medium-v2, hopper-medium-v2, walker2d-medium-v2]

train: {steps: 500000, snapshot_every: 10000, batch_size: 256, hidden: [256, 256, 256], observation_scaling: none}
evaluate: {episodes: 5}

baseline: CQL
interval: percentile
normalise: {random: Random, expert: Online SAC}
published: {file: published/thesis.csv, source: Schmied 2022}

methods:
  Random: {agent: random, evaluate: {episodes: 100}}
  Online SAC: {agent: sac, hidden: [256, 256], online: {warmup: 1000, buffer_size: 1000000}}
  Offline SAC: {like: Online SAC, online: false}
  BC: {agent: bc, lr: 0.001}
  CQL: {agent: cql, alpha: 2.5, action_samples: 10, critic_lr: 0.0003, actor_lr: 0.00003, temperature_lr: 0.00003}
  CQL, alpha=2.5: {like: CQL, alpha: 1.25}
  CQL, alpha=5.0: {like: CQL}
  CQL, alpha=7.5: {like: CQL, alpha: 3.75}

  Amp: {like: CQL, augment: {kind: amplitude, min: 0.8, max: 1.2}}
  Amp, same: {like: Amp, augment: {same: true}}
  Amp, alpha=2.5: {like: Amp, alpha: 1.25}
  Amp, alpha=2.5, same: {like: "Amp, same", alpha: 1.25}
  Amp, min=0.5, max=1.5, alpha=2.5, same: {like: "Amp, alpha=2.5, same", augment: {min: 0.5, max: 1.5}}
  Amp, p_aug=0.5: {like: Amp, augment: {p_aug: 0.5}}
  Amp, p_aug=0.5, same: {like: "Amp, same", augment: {p_aug: 0.5}}
  Amp, p_aug=0.5, alpha=2.5, same: {like: "Amp, alpha=2.5, same", augment: {p_aug: 0.5}}

  GN: {like: CQL, augment: {kind: gaussian, sigma: 1.0}}
  GN, sigma=0.01: {like: GN, augment: {sigma: 0.01}}
  GN, same: {like: GN, augment: {same: true}}
  GN, sigma=0.01, same: {like: "GN, same", augment: {sigma: 0.01}}
  GN, sigma=0.01, alpha=2.5: {like: "GN, sigma=0.01", alpha: 1.25}
  GN, sigma=0.01, alpha=2.5, same: {like: "GN, sigma=0.01, same", alpha: 1.25}
  GN, p_aug=0.5: {like: GN, augment: {p_aug: 0.5}}
  GN, p_aug=0.5, same: {like: "GN, same", augment: {p_aug: 0.5}}
  GN, sigma=0.01, p_aug=0.5, alpha=2.5, same: {like: "GN, sigma=0.01, alpha=2.5, same", augment: {p_aug: 0.5}}

  CURL, LN: {like: CQL, ssl: {kind: curl, normalise: layer}}
  CURL, BN: {like: CQL, ssl: {kind: curl, normalise: batch}}
  CURL, alpha=2.5, BN: {like: "CURL, BN", alpha: 1.25}
  CURL, alpha=2.5, LN: {like: "CURL, LN", alpha: 1.25}
  CURL, Amp, same: {like: "Amp, same", ssl: curl}
  CURL, Amp, same, BN: {like: "CURL, Amp, same", ssl: {normalise: batch}}
  CURL, Amp, same, LN: {like: "CURL, Amp, same", ssl: {normalise: layer}}
  CURL, Amp, alpha=2.5, same: {like: "CURL, Amp, same", alpha: 1.25}
  CURL, Amp, alpha=2.5, same, BN: {like: "CURL, Amp, same, BN", alpha: 1.25}
  CURL, Amp, alpha=2.5, same, LN: {like: "CURL, Amp, same, LN", alpha: 1.25}
  CURL, GN, sigma=0.01, alpha=2.5, same: {like: "GN, sigma=0.01, alpha=2.5, same", ssl: curl}
  CURL, GN, sigma=0.01, alpha=2.5, same, LN: {like: "CURL, GN, sigma=0.01, alpha=2.5, same", ssl: {normalise: layer}}

  SPR, BN: {like: CQL, ssl: {kind: spr, normalise: batch}}
  SPR, LN: {like: CQL, ssl: {kind: spr, normalise: layer}}
  SPR, Re-norm: {like: CQL, ssl: {kind: spr, normalise: min_max}}
  SPR, alpha=2.5, BN: {like: "SPR, BN", alpha: 1.25}
  SPR, alpha=2.5, Re-norm: {like: "SPR, Re-norm", alpha: 1.25}
  SPR, Amp, same, BN: {like: "Amp, same", ssl: {kind: spr, normalise: batch}}
  SPR, Amp, same, LN: {like: "Amp, same", ssl: {kind: spr, normalise: layer}}
  SPR, Amp, same, Re-norm: {like: "Amp, same", ssl: {kind: spr, normalise: min_max}}
  SPR, Amp, alpha=2.5, same, BN: {like: "SPR, Amp, same, BN", alpha: 1.25}
  SPR, Amp, alpha=2.5, same, LN: {like: "SPR, Amp, same, LN", alpha: 1.25}
  SPR, Amp, alpha=2.5, same, Re-norm: {like: "SPR, Amp, same, Re-norm", alpha: 1.25}
  SPR, GN, sigma=0.01, alpha=2.5, same, BN: {like: "GN, sigma=0.01, alpha=2.5, same", ssl: {kind: spr, normalise: batch}}

  SGI, BN: {like: "SPR, BN", ssl: {kind: sgi, pretrain_steps: 2500000}}
  SGI, Re-norm: {like: "SGI, BN", ssl: {normalise: min_max}}
  SGI, Amp, same, BN: {like: "SGI, BN", augment: {kind: amplitude, same: true}}
  SGI, Amp, same, Re-norm: {like: "SGI, Amp, same, BN", ssl: {normalise: min_max}}
  SGI, alpha=2.5, BN: {like: "SGI, BN", alpha: 1.25}
  SGI, alpha=2.5, Re-norm: {like: "SGI, Re-norm", alpha: 1.25}
  SGI, Amp, alpha=2.5, same, BN: {like: "SGI, Amp, same, BN", alpha: 1.25}
  SGI, Amp, alpha=2.5, same, Re-norm: {like: "SGI, Amp, same, Re-norm", alpha: 1.25}

  Off-on: {like: CQL, online: {after: 150000, warmup: 1000, buffer_size: 1000000, offline_share: 0, alpha: 0}}
  Off-on, on_alpha=5.0: {like: Off-on, online: {alpha: 2.5}}
  Off-on, on_alpha=5.0, zero_after=5: {like: "Off-on, on_alpha=5.0", online: {alpha_decay: 0, alpha_decay_every: 50000}}
  Off-on, on_alpha=5.0, half_every=5: {like: "Off-on, on_alpha=5.0", online: {alpha_decay: 0.5, alpha_decay_every: 50000}}
  Off-on, on_alpha=5.0, decay_every=1000: {like: "Off-on, on_alpha=5.0", online: {alpha_decay: 0.99, alpha_decay_every: 1000}}
  Off-on, on_alpha=5.0, alpha_lr=0.0001: {like: "Off-on, on_alpha=5.0", alpha_lr: 0.0001, online: {target_gap: 2}}

tables:
  "4.2": {show: datasets}
  "5.1": {title: Baselines on MuJoCo, methods: [Offline SAC, BC, CQL], show: normalised}
  A.2: {like: "5.1", methods: [Random, Online SAC, Offline SAC, BC, CQL], show: both}
  A.3: {title: The weight α on MuJoCo, methods: ["CQL, alpha=*"], show: both, at: [final]}
  A.6: {title: Augmentation on MuJoCo, methods: [CQL, Amp*, GN*]}
  A.7: {like: A.6, show: normalised}
  A.10: {title: CURL on MuJoCo, methods: [CQL, CURL*]}
  A.11: {like: A.10, show: normalised}
  A.12: {title: SPR on MuJoCo, methods: [CQL, SPR*]}
  A.13: {like: A.12, show: normalised}
  A.14: {title: SGI on MuJoCo, methods: [SGI*]}
  A.15: {like: A.14, show: normalised}
  A.18: {title: Online fine-tuning on MuJoCo, methods: [CQL, Online SAC, Off-on*]}
  A.19: {like: A.18, show: normalised}

figures:
  "5.1": {title: Baselines, methods: [Online SAC, Offline SAC, BC, CQL]}
  "5.3": {title: Amplitude scaling, methods: [CQL, Amp*]}
  "5.4": {like: "5.3", show: intervals, improvement: true}
  "5.5": {title: Gaussian noise, methods: [CQL, GN*]}
  "5.6": {like: "5.5", show: intervals, improvement: true}
  "5.8": {title: CURL without its five worst variants, methods: [CQL, CURL*], best: 7}
  "5.9": {title: CURL, methods: [CQL, CURL*], show: intervals, improvement: true}
  "5.10": {title: SPR without its five worst variants, methods: [CQL, SPR*], best: 7}
  "5.11": {title: SPR, methods: [CQL, SPR*], show: intervals, improvement: true}
  "5.12": {title: The five best variants of SGI, methods: [CQL, SGI*], best: 5}
  "5.13": {title: SGI, methods: [CQL, SGI*], show: intervals, improvement: true}
  "5.15": {title: Online fine-tuning, methods: [CQL, Online SAC, Off-on*]}
  "5.16": {like: "5.15", show: intervals, improvement: true}
  A.2: {title: The weight α, methods: ["CQL, alpha=*"]}
  A.3: {like: A.2, show: intervals, improvement_of: "CQL, alpha=5.0"}
  A.9: {like: "5.4", title: The offline variants that beat CQL, methods: [CQL, Amp*, GN*, CURL*, SPR*, SGI*], above_baseline: true}
