import re
from pathlib import Path

from setuptools import find_packages, setup

ROOT = Path(__file__).parent
[VERSION] = re.findall(r'^__version__ = "(.+)"$', (ROOT / "rlframe/__init__.py").read_text("utf-8"), re.MULTILINE)

# Box2D, and the labmaze that dm_control needs, have no wheels for the Pythons that the markers leave out.
# rlframe/core/extras.py tells their users so.
EXTRAS = {
    "box2d": ["box2d>=2.3.10; python_version < '3.14'", "pygame-ce>=2.5"],
    "compat": ["mako>=1.3"],
    "control": ["dm_control>=1.0.54; python_version < '3.13'"],
    "gym": ["gym==0.26.2"],
    "onnx": ["onnx>=1.17", "onnxscript>=0.5", "torch>=2.9"],
    "plot": ["matplotlib>=3.8"],
    "ray": ["ray>=2.61"],
    "sb3": ["stable-baselines3>=2.9"],
    "tensorboard": ["tensorboard>=2.18"],
    "torch": ["torch>=2.4"],
    "video": ["imageio-ffmpeg>=0.5", "pygame-ce>=2.5"],
}
LIGHT = sorted(
    {package for name in EXTRAS.keys() - {"onnx", "ray", "sb3", "tensorboard", "torch"} for package in EXTRAS[name]}
)
EXTRAS["test"] = [*LIGHT, "pytest", "pytest-xdist", "hypothesis", "ipython", "ruff", "mypy", "setuptools>=70.1"]
EXTRAS["test"] += ["opencv-python-headless"]  # For Gymnasium's ResizeObservation.
EXTRAS["test"] += ["minari[hdf5]>=0.5.4"]  # Its `create` extra adds JAX, which only its DataCollector needs.
# The settings that keep Ray on loopback (tests/ray_cluster.py) were checked on this version.
EXTRAS["test-all"] = [*EXTRAS["test"], "torch==2.13.0", "ray==2.61.*", *EXTRAS["sb3"], *EXTRAS["tensorboard"]]
EXTRAS["test-all"] += ["gymnasium-robotics>=1.4.2", "minigrid>=3.3", "scipy"]  # The Makefile adds Meta-World.
EXTRAS["test-all"] += ["jax", "submitit>=1.5", "hydra-core>=1.3", "optuna>=5", "wandb>=0.32"]
EXTRAS["test-all"] += [*EXTRAS["onnx"], "onnxruntime"]
EXTRAS["docs"] = ["sphinx>=9,<10", "myst-parser>=5", "furo>=2025.12"]
EXTRAS["bench"] = ["envpool==1.2.5", "cpprb>=11", "torch==2.13.0", *EXTRAS["sb3"]]

setup(
    name="rlframe",
    version=VERSION,
    description="Reinforcement-learning environments on MuJoCo that resume bit for bit",
    long_description=(ROOT / "README.md").read_text("utf-8"),
    long_description_content_type="text/markdown",
    python_requires=">=3.11",
    packages=[*find_packages(include=["rlframe", "rlframe.*"]), "rlframe.assets"],
    package_dir={"rlframe": "rlframe", "rlframe.assets": "assets"},
    package_data={"rlframe": ["py.typed"], "rlframe.assets": ["*.xml"]},
    install_requires=[
        "beautifulsoup4>=4.13",  # It decodes users' files
        "cloudpickle>=3.0",
        "gymnasium>=1.1",
        "imageio>=2.31",  # Gymnasium's MuJoCo tasks import it
        "mujoco>=4.2,<5",
        "numpy>=2.0",
        "tqdm>=4.60",
        "xxhash>=3.4",
    ],
    extras_require=EXTRAS,
    entry_points={"console_scripts": ["rlframe = rlframe.cli:main"]},
)
