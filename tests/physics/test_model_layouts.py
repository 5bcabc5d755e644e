"""However a model's files are laid out, it is the model that MuJoCo loads from the same path."""

import io
import pickle
import random
import shutil
import struct
from pathlib import Path

import mujoco
import numpy as np
import pytest
from PIL import Image

from rlframe.physics import mjcf, models

TETRAHEDRON = "v 0 0 0\nv {0} 0 0\nv 0 {0} 0\nv 0 0 {0}\nf 1 3 2\nf 1 2 4\nf 1 4 3\nf 2 3 4\n"
ATTACH = (
    '<asset><model name="{0}" file="{1}"/></asset><worldbody><attach model="{0}" body="b" prefix="{0}"/></worldbody>'
)
FOLDERS = ("", "a", "b", "a/a", "a/b", "b/a")
STEPS = ("", "", "", "a/", "b/", "a\\", "./", "../", "link/", "link/../")


def write(name, content):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return Path(name).absolute()


def assert_loads_as_in_mujoco(path, expected=None):
    expected = expected or mujoco.MjModel.from_xml_path(str(path))
    model = models.pristine(pickle.loads(pickle.dumps(mjcf.read_model(path))))
    assert model.names == expected.names
    for name in models.field_names():
        if "." not in name and "path" not in name:  # The files have other names in memory.
            assert np.asarray(getattr(model, name)).tobytes() == np.asarray(getattr(expected, name)).tobytes(), name


def png(shade):
    file = io.BytesIO()
    Image.new("RGB", (1, 1), (shade, 0, 0)).save(file, "png")
    return file.getvalue()


class Layouts:
    """Random models in one tree of folders. A name exists in many folders, with other content in each."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.root = Path("robot").absolute()
        self.folders = [self.root / folder for folder in FOLDERS]
        self.count = 0
        for number, folder in enumerate([self.root.parent, *self.folders], 1):
            for name in "xyz":
                if self.random.random() < 0.8:
                    write(folder / f"{name}.obj", TETRAHEDRON.format(number / 7))
                    write(folder / f"{name}.png", png(number))
                    write(folder / f"{name}.bin", struct.pack("2i4f", 2, 2, 0, 0, number, 10))
        for folder in self.folders:
            folder.mkdir(parents=True, exist_ok=True)
            (folder / "link").symlink_to(self.random.choice(self.folders))

    def name(self, file):
        absolute = f"{self.random.choice(self.folders)}/"
        return self.random.choice([*STEPS, absolute]) + file

    def asset(self, suffix):
        return self.name(self.random.choice("xyz") + suffix)

    def compiler(self):
        options = [name for name in ("meshdir", "assetdir", "texturedir") if self.random.random() < 0.4]
        strip = self.random.choice(["", "", "", "", 'strippath="true"', 'strippath="false"'])
        return "<compiler " + "".join(f'{option}="{self.name("")}" ' for option in options) + strip + "/>"

    def scatter(self, text, suffix=".xml"):
        """Write a file into most folders. Each copy has its own number in place of `#`."""
        self.count += 1
        name = f"{self.count}{suffix}"
        for number, folder in enumerate(self.folders, 1):
            if self.random.random() < 0.8:
                write(folder / name, text.replace("#", repr(number / 7)))
        return name

    def section(self, depth):
        self.count += 1
        name = f"n{self.count}"
        kinds = ["compiler", "mesh", "mesh", "texture", "hfield", "flexcomp"]
        match self.random.choice(kinds + ["include", "include", "include", "model"] * (depth < 3)):
            case "compiler":
                return self.compiler()
            case "mesh":
                geom = f'<worldbody><geom type="mesh" mesh="{name}"/></worldbody>'
                return f'<asset><mesh name="{name}" file="{self.asset(".obj")}"/></asset>{geom}'
            case "texture":
                file = self.random.choice(['type="2d" file', "fileup"])
                return f'<asset><texture name="{name}" {file}="{self.asset(".png")}"/></asset>'
            case "hfield":
                return f'<asset><hfield name="{name}" size="1 1 1 1" file="{self.asset(".bin")}"/></asset>'
            case "flexcomp":
                flex = f'<flexcomp name="{name}" type="mesh" dim="2" rigid="true" file="{self.asset(".obj")}"/>'
                return f"<worldbody>{flex}</worldbody>"
            case "include":
                return f'<include file="{self.name(self.document(depth + 1))}"/>'
            case _:
                submodel = self.urdf() if self.random.random() < 0.3 else self.document(depth + 1, 'name="b"')
                return ATTACH.format(name, self.name(submodel))

    def document(self, depth=0, body=""):
        sections = "".join(self.section(depth) for _ in range(self.random.randint(1, 3)))
        return self.scatter(f'<mujoco>{sections}<worldbody><body {body} pos="# 0 0"/></worldbody></mujoco>')

    def urdf(self):
        kinds = self.random.choices(["collision", "collision", "visual"], k=3)
        shapes = "".join(f'<{k}><geometry><mesh filename="{self.asset(".obj")}"/></geometry></{k}>' for k in kinds)
        link = f'<link name="b">{shapes}</link>'
        options = self.compiler().replace("/>", ' fusestatic="false"/>')
        return self.scatter(f'<robot name="r"><mujoco>{options}</mujoco>{link}</robot>', ".urdf")


@pytest.mark.parametrize("seed", [0, 1, 16, 19, 20, 24])
def test_random_layouts_load_as_in_mujoco(seed, monkeypatch):
    layouts, compared = Layouts(seed), 0
    for index in range(50):
        name = layouts.document() if index % 5 else layouts.urdf()
        path = layouts.root / layouts.random.choice(["", "", "a", "link", "link/.."]) / name
        monkeypatch.chdir(layouts.random.choice([layouts.root.parent, *layouts.folders]))
        try:
            expected = mujoco.MjModel.from_xml_path(str(path))
        except ValueError:
            continue
        assert_loads_as_in_mujoco(path, expected)
        compared += 1
    assert compared >= 8


def test_a_later_assetdir_overrides_the_meshdir_of_an_include():
    write("first/x.obj", TETRAHEDRON.format(1))
    write("later/x.obj", TETRAHEDRON.format(2))
    write("setup.xml", '<mujoco><compiler meshdir="first"/></mujoco>')
    mesh = '<asset><mesh file="x.obj"/></asset><worldbody><geom type="mesh" mesh="x"/></worldbody>'
    text = f'<mujoco><include file="setup.xml"/><compiler assetdir="later"/>{mesh}</mujoco>'
    assert_loads_as_in_mujoco(write("main.xml", text))


@pytest.mark.parametrize("working_folder", [".", "robot"])
def test_a_submodel_named_in_an_include_is_the_one_that_mujoco_takes(working_folder, monkeypatch):
    for x, folder in enumerate(["robot", "robot/parts"]):
        write(f"{folder}/arm.xml", f'<mujoco><worldbody><body name="b" pos="{x} 0 0"/></worldbody></mujoco>')
    write("robot/parts/all.xml", f"<mujoco>{ATTACH.format('arm', 'arm.xml')}</mujoco>")
    path = write("robot/main.xml", '<mujoco><include file="parts/all.xml"/></mujoco>')
    monkeypatch.chdir(working_folder)
    assert_loads_as_in_mujoco(path)


def test_a_urdf_needs_only_the_meshes_that_mujoco_keeps():
    write("collision/pièce 1.obj", TETRAHEDRON.format(1))
    shape = '<{0}><geometry><mesh filename="{0}/pièce 1.obj"/></geometry></{0}>'
    paint = '<material name="paint"><texture filename="gone.png"/></material>'
    link = f'<link name="b">{shape.format("visual")}{shape.format("collision")}</link>'
    path = write("arm.urdf", f'<robot name="r">{paint}{link}</robot>')
    assert_loads_as_in_mujoco(path)
    assert models.pristine(mjcf.read_model(path)).mesh(0).name == "pièce 1"
    shutil.rmtree("collision")
    with pytest.raises(FileNotFoundError, match=r"arm\.urdf refers to 'collision/pièce 1\.obj'"):
        mjcf.read_model(path)


@pytest.mark.parametrize("asset", ["mesh x.obj", "mesh x.stl", "mesh x.msh", "texture x.png", "hfield x"])
def test_a_missing_asset_is_named(asset):
    tag, file = asset.split()
    path = write("main.xml", f'<mujoco><asset><{tag} file="{file}"/></asset></mujoco>')
    with pytest.raises(FileNotFoundError, match=f"main.xml refers to '{file}'"):
        mjcf.read_model(path)


def test_attached_archives_of_one_name_stay_apart():
    body = '<worldbody><body name="b"><geom type="mesh" mesh="x"/></body></worldbody>'
    for size in (1, 2):
        spec = mujoco.MjSpec.from_string(f'<mujoco model="arm"><asset><mesh file="x.obj"/></asset>{body}</mujoco>')
        spec.assets = {"x.obj": TETRAHEDRON.format(size).encode()}
        archive = io.BytesIO()
        spec.to_zip(archive)
        write(f"{size}/arm.mjz", archive.getvalue())
    text = f"<mujoco>{ATTACH.format('left', '1/arm.mjz')}{ATTACH.format('right', '2/arm.mjz')}</mujoco>"
    assert_loads_as_in_mujoco(write("main.xml", text))


def test_too_many_large_includes_are_refused_from_their_sizes():
    for index in range(36):
        with write(f"{index}.xml", '<?xml version="1.0" encoding="unreadable"?>').open("r+b") as file:
            file.truncate(30 << 20)
    includes = "".join(f'<include file="{index}.xml"/>' for index in range(36))
    with pytest.raises(ValueError, match="passes the limit of 1024 MiB"):
        mjcf.read_model(write("main.xml", f"<mujoco>{includes}</mujoco>"))


def test_a_model_is_read_again_only_when_a_file_changes(monkeypatch):
    monkeypatch.setattr(mjcf, "FILE_CLOCK_NANOSECONDS", -(10**9))
    mesh = write("x.obj", TETRAHEDRON.format(1))
    path = write("main.xml", '<mujoco><asset><mesh file="x.obj"/></asset></mujoco>')
    with mjcf.reading_once():
        first = mjcf.read_model(path)
        mjcf._interned.cache_clear()
        assert mjcf.read_model(path) is first
        stamp = mesh.stat().st_ctime_ns
        while mesh.stat().st_ctime_ns == stamp:
            write(mesh, TETRAHEDRON.format(2))
        assert mjcf.read_model(path).files[0][1] == mesh.read_bytes()
