"""d3rlpy, set up to do the same work."""

import contextlib
import io

from workloads import make_arrays

NAMES = {"bc": "BC", "sac": "SAC", "td3bc": "TD3PlusBC", "iql": "IQL", "awac": "AWAC", "dqn": "DQN"}
NAMES |= {"rebrac": "ReBRAC", "bcq": "BCQ", "cql": "CQL", "calql": "CalQL"}


@contextlib.contextmanager
def quietly():
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        yield


def peer_config(agent, settings, discrete=False, pixels=False, **given):
    from stitchrl.nets.d3rlpy import config_class, d3rlpy

    models, hidden = d3rlpy.models, list(settings.hidden)
    encoder = models.VectorEncoderFactory(hidden)
    given["batch_size"] = settings.batch_size
    if pixels:
        encoder = models.PixelEncoderFactory(feature_size=hidden[0])
        given["observation_scaler"] = d3rlpy.preprocessing.PixelObservationScaler()
    if discrete or agent == "bc":
        given["encoder_factory"] = encoder
    else:
        critics = models.VectorEncoderFactory(hidden, use_layer_norm=bool(settings.critic_norm))
        given |= {"actor_encoder_factory": encoder, "critic_encoder_factory": critics}
    if discrete and agent != "bc":
        given["target_update_interval"] = settings.target_every
        if settings.quantiles:
            given["q_func_factory"] = models.QRQFunctionFactory(n_quantiles=settings.quantiles)
    elif agent in ("cql", "calql"):
        given |= {"alpha_learning_rate": 0, "n_action_samples": settings.action_samples}
        given["conservative_weight"] = settings.alpha
    elif agent == "iql":
        given["value_encoder_factory"] = encoder
    elif agent == "bcq":
        given |= {
            "imitator_encoder_factory": encoder,
            "n_action_samples": settings.target_candidates,
        }
    return config_class("Discrete" * (discrete and agent != "dqn") + NAMES[agent])(**given)


def peer_update(work, device, compiled=False):
    """None for what d3rlpy lacks."""
    settings = work.settings()
    if work.agent not in NAMES or settings.augment or settings.ssl:
        return None
    with quietly():
        from stitchrl.nets.d3rlpy import d3rlpy

        picker = d3rlpy.dataset.FrameStackTransitionPicker(4) if work.pixels else None
        dataset = d3rlpy.dataset.MDPDataset(**make_arrays(work), transition_picker=picker)
        config = peer_config(
            work.agent, settings, work.discrete, work.pixels, compile_graph=compiled
        )
        algorithm = config.create(device=f"{device.type}:0")
        algorithm.build_with_dataset(dataset)
    return lambda: algorithm.update(dataset.sample_transition_batch(work.batch))
