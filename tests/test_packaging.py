import importlib.metadata
import shutil
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from support import ROOT, python

import rlframe
from rlframe.core import extras


@pytest.mark.slow
def test_an_installed_wheel_trains_from_any_folder():
    for name in ("rlframe", "assets"):
        shutil.copytree(ROOT / name, Path("source", name), ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("setup.py", "pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, "source")
    offline = "--no-deps", "--no-index", "--no-build-isolation", "--no-cache-dir"
    python("-m", "pip", "wheel", *offline, "-w", "dist", "./source")
    python("-m", "pip", "install", *offline, "--target", "site", *Path("dist").glob("*.whl"))
    shutil.rmtree("source")

    [wheel] = importlib.metadata.distributions(path=["site"])
    assert wheel.version == rlframe.__version__
    for extra in wheel.metadata.get_all("Provides-Extra"):
        required = [Requirement(line) for line in wheel.requires if f'extra == "{extra}"' in line]
        if extra not in ("test", "test-all", "docs", "bench"):
            assert {f"{each.name}{each.specifier}" for each in required} == set(extras.REQUIREMENTS[extra])
        markers = [each.marker for each in required]
        pythons = [f"3.{minor}" for minor in range(11, 15)]
        whole = [v for v in pythons if all(m.evaluate({"extra": extra, "python_version": v}) for m in markers)]
        assert whole[-1] == extras.NEWEST_PYTHON.get(extra, "3.14") or extra.startswith("test"), extra

    installed = {"PYTHONPATH": str(Path("site").resolve())}
    where = python("-c", "import rlframe; print(rlframe.physics.locate.ASSETS)", env=installed).stdout.strip()
    assert Path(where) == Path("site/rlframe/assets").resolve()
    assert (
        "after iteration 1 "
        in python("site/bin/rlframe", "train", "hopper", "--dir", "run", "--iterations", 1, env=installed).stdout
    )
