"""Today's MuJoCo robots, with the physics that D4RL's data was recorded in.

Up to 2.1.0, MuJoCo weighed a capsule as a cylinder. Before 3.5.0, a contact's margin was the
larger of its two geoms' margins, and it is now their sum. Both changes are undone here.
"""

from typing import Any
from xml.etree import ElementTree

import gymnasium
import mujoco
import numpy as np
from gymnasium.envs.mujoco import MujocoEnv, ant_v4, half_cheetah_v4, hopper_v4, walker2d_v4


def _weigh_as_cylinders(model: Any, body: int, geoms: np.ndarray, density: float) -> None:
    radius, half_length = model.geom_size[geoms, 0], model.geom_size[geoms, 1]
    length = 2 * half_length + radius
    masses = density * np.pi * radius**2 * length
    across = masses * (3 * radius**2 + length**2) / 12
    moments = np.stack([across, across, masses * radius**2 / 2], axis=1)
    model.body_mass[body] = masses.sum()
    if len(geoms) == 1:
        model.body_inertia[body], model.body_iquat[body] = moments[0], model.geom_quat[geoms[0]]
        return

    centre = masses @ model.geom_pos[geoms] / masses.sum()
    inertia = np.zeros((3, 3))
    for geom, mass, own in zip(geoms, masses, moments, strict=True):
        rotation = np.empty((3, 3))
        mujoco.mju_quat2Mat(rotation.ravel(), model.geom_quat[geom])
        offset = model.geom_pos[geom] - centre
        inertia += rotation @ np.diag(own) @ rotation.T
        inertia += mass * (offset @ offset * np.eye(3) - np.outer(offset, offset))
    model.body_inertia[body], axes = np.linalg.eigh(inertia)
    axes[:, 2] *= np.sign(np.linalg.det(axes))  # a quaternion needs a right-handed frame
    model.body_ipos[body] = centre
    mujoco.mju_mat2Quat(model.body_iquat[body], axes.flatten())


class _Legacy(MujocoEnv):
    density = 1000.0
    total_mass: float | None = None

    def _initialize_simulation(self) -> tuple[Any, Any]:
        xml = ElementTree.parse(self.fullpath).getroot()
        for compiler in xml.iter("compiler"):
            # `total_mass` takes its place: MuJoCo has deprecated it, and logs that to a file.
            compiler.attrib.pop("settotalmass", None)
        model = mujoco.MjModel.from_xml_string(ElementTree.tostring(xml, encoding="unicode"))
        model.vis.global_.offwidth, model.vis.global_.offheight = self.width, self.height

        for body in range(1, model.nbody):
            geoms = np.flatnonzero(model.geom_bodyid == body)
            if (model.geom_type[geoms] == mujoco.mjtGeom.mjGEOM_CAPSULE).all():
                _weigh_as_cylinders(model, body, geoms, self.density)
        if self.total_mass:
            mujoco.mj_setTotalmass(model, self.total_mass)
        if tuple(map(int, mujoco.__version__.split(".")[:2])) >= (3, 5):
            model.geom_margin[:] /= 2
        mujoco.mj_setConst(model, mujoco.MjData(model))
        return model, mujoco.MjData(model)


class HalfCheetah(_Legacy, half_cheetah_v4.HalfCheetahEnv):
    total_mass = 14.0


class Hopper(_Legacy, hopper_v4.HopperEnv):
    pass


class Walker2d(_Legacy, walker2d_v4.Walker2dEnv):
    pass


class Ant(_Legacy, ant_v4.AntEnv):
    density = 5.0
    CONTACT_FORCES = 84  # D4RL's observations end with these, and they are all zero

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (111,), np.float64)

    def _get_obs(self) -> np.ndarray:
        return np.concatenate([super()._get_obs(), np.zeros(self.CONTACT_FORCES)])
