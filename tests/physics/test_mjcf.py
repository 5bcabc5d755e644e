"""Model files as people bring them."""

import pickle
import shutil
from pathlib import Path

import mujoco
import numpy as np
import pytest
from support import ROOT, assert_identical, play, run_script, started

import rlframe as rl
from rlframe.physics import mjcf

XML = (ROOT / "assets/hopper.xml").read_text().replace('"foot"', '"pied gauché"')
DECLARED = '<?xml version="1.0" encoding="{}"?>\n' + XML
TETRAHEDRON = "v 0 0 0\nv {0} 0 0\nv 0 {0} 0\nv 0 0 {0}\nf 1 3 2\nf 1 2 4\nf 1 4 3\nf 2 3 4\n"

SPELLINGS = {
    "byte-order mark": XML.encode("utf-8-sig"),
    "crlf": XML.replace("\n", "\r\n").encode(),
    "utf-16": DECLARED.format("UTF-16").encode("utf-16"),
    "utf-16 without a mark": XML.encode("utf-16-be"),
    "latin-1": DECLARED.format("ISO-8859-1").encode("latin-1"),
    "undeclared windows-1252": XML.encode("cp1252"),
    "utf-32": XML.encode("utf-32"),
    "big-endian with a mark": ("\ufeff" + XML).encode("utf-16-be"),
    "declared but not utf-16": DECLARED.format("UTF-16").encode(),
    "the same, a byte longer": (DECLARED.format("UTF-16") + "\n").encode(),
    "declared but not utf-8": DECLARED.format("UTF-8").encode("cp1252"),
    "blank line first": ("\n  \n" + DECLARED.format("utf-8")).encode(),
    "comments": f'<!-- a -- <include file="no.xml"/> -->\n{XML}<!-- </mujoco> -->'.encode(),
}


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)
    return Path(name)


@pytest.mark.parametrize("content", SPELLINGS.values(), ids=SPELLINGS)
def test_every_spelling_gives_the_same_robot(content):
    path = write("mes modèles/sauteur à ressort.xml", "")
    path.write_bytes(content)
    env = rl.HopperEnv(file_path=path, seed=0)
    assert env.model.body(4).name == "pied gauché"
    assert_identical(play(started(env), 10), play(started(rl.HopperEnv(seed=0)), 10))
    assert rl.EnvBatcher(rl.HopperEnv, (), {"file_path": path}).reset().shape == (1, 20)


@pytest.mark.parametrize(("encoding", "name"), [("windows-1251", "нога"), ("shift_jis", "足首"), ("gbk", "目录")])
def test_a_declared_encoding_is_believed(encoding, name):
    """The last name's bytes are valid UTF-8 too."""
    Path("robot.xml").write_bytes(DECLARED.format(encoding).replace("pied gauché", name).encode(encoding))
    assert rl.HopperEnv(file_path=Path("robot.xml").absolute()).model.body(4).name == name


def test_includes_and_meshes_in_subfolders_travel_in_the_pickle():
    write("robot/meshes/a/pièce 1.obj", TETRAHEDRON.format(0.1))
    write("robot/meshes/b/pièce 1.obj", TETRAHEDRON.format(0.2))
    write("robot/parts/setup.xml", '<mujoco><compiler meshdir="meshes"/><include file="assets.xml"/></mujoco>')
    write(
        "robot/parts/assets.xml",
        "<mujoco><asset><mesh file='a/pièce 1.obj'/><mesh name='b' file='b\\pièce 1.obj'/></asset></mujoco>",
    )
    body = '<body><freejoint/><geom type="mesh" mesh="{}"/></body>'
    bodies = body.format("pièce 1") + body.format("b")
    path = write("robot/main.xml", f'<mujoco><include file="parts/setup.xml"/><worldbody>{bodies}</worldbody></mujoco>')
    saved = pickle.dumps(rl.MujocoEnv(path))
    shutil.rmtree("robot")
    rl.envs.mujoco.models.pristine.cache_clear()
    assert pickle.loads(saved).model.body_mass[1:] == pytest.approx([1 / 6, 8 / 6], rel=1e-5)
    assert list(Path().iterdir()) == []


def test_an_attached_model_is_read_too():
    shutil.copy(ROOT / "assets/hopper.xml", write("sub/hopper.xml", ""))
    world = (
        '<asset><model name="h" file="sub/hopper.xml"/></asset><worldbody><attach model="h" body="torso" prefix="a"/>'
    )
    path = write("main.xml", f'<mujoco><option timestep="0.02" integrator="RK4"/>{world}</worldbody></mujoco>')
    assert_identical(rl.MujocoEnv(path).model.body_mass, mujoco.MjModel.from_xml_path(str(path)).body_mass)


def test_a_relative_file_is_looked_for_beside_the_class_and_then_in_assets():
    write("project/hopper.xml", XML.replace('timestep="0.02"', 'timestep="0.5"'))
    source = """
        import rlframe
        class Beside(rlframe.MujocoEnv):
            FILE = "hopper.xml"
        class InAssets(rlframe.MujocoEnv):
            FILE = "ant.xml"
        print(Beside().dt, InAssets().action_dim, rlframe.HopperEnv().dt)
    """
    assert run_script(source, name="project/envs.py") == "0.5 8 0.02"


def test_a_broken_model_gives_mujocos_reason_with_the_file_and_line():
    line = XML[: XML.index('<joint name="rooty"')].count("\n") + 1
    with pytest.raises(ValueError, match=rf"my robot\.xml.*'axle'.*line {line}"):
        rl.MujocoEnv(write("my robot.xml", XML.replace('"rooty" axis', '"rooty" axle')))
    with pytest.raises(FileNotFoundError, match=r"a\.xml refers to 'gone\.xml'"):
        rl.MujocoEnv(write("a.xml", '<mujoco><include file="gone.xml"/></mujoco>'))
    with pytest.raises(FileNotFoundError, match=r"no model file nothing\.xml"):
        rl.MujocoEnv("nothing.xml")


def test_unlimited_actuators_give_unbounded_actions():
    text = XML.replace('<motor name="leg_joint"', '<motor ctrllimited="false" name="leg_joint"')
    env = rl.normalize(rl.HopperEnv(file_path=write("a.xml", text)))
    assert env.action_space == rl.Box([-1, -np.inf, -1], [1, np.inf, 1])
    env.reset()
    assert np.isfinite(env.step([1, 300, 0]).reward)
    assert list(env.data.ctrl) == [200, 300, 0]


def test_cycles_depth_and_size_are_refused_at_once():
    write("b.xml", '<mujoco><include file="a.xml"/></mujoco>')
    with pytest.raises(ValueError, match=r"cycle: a\.xml -> b\.xml -> a\.xml"):
        rl.MujocoEnv(write("a.xml", '<mujoco><include file="b.xml"/></mujoco>'))
    for depth in range(40):
        write(f"{depth}.xml", f'<mujoco><include file="{depth + 1}.xml"/></mujoco>')
    with pytest.raises(ValueError, match="depth limit of 32"):
        rl.MujocoEnv("0.xml")
    with open("huge.xml", "wb") as file:
        file.truncate(mjcf.MAX_XML_BYTES + 1)
    with pytest.raises(ValueError, match="limit for an MJCF file is 32 MiB"):
        rl.MujocoEnv("huge.xml")
