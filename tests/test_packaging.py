import shutil
from pathlib import Path

from support import ROOT, python


def test_an_installed_wheel_trains_from_any_folder():
    for name in ("rlframe", "assets"):
        shutil.copytree(ROOT / name, Path("source", name), ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("setup.py", "pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, "source")
    offline = "--no-deps", "--no-index", "--no-build-isolation", "--no-cache-dir"
    python("-m", "pip", "wheel", *offline, "-w", "dist", "./source")
    python("-m", "pip", "install", *offline, "--target", "site", *Path("dist").glob("*.whl"))
    shutil.rmtree("source")

    installed = {"PYTHONPATH": str(Path("site").resolve())}
    where = python("-c", "import rlframe; print(rlframe.physics.locate.ASSETS)", env=installed).stdout.strip()
    assert Path(where) == Path("site/rlframe/assets").resolve()
    assert (
        "after iteration 1 "
        in python("site/bin/rlframe", "train", "hopper", "--dir", "run", "--iterations", 1, env=installed).stdout
    )
