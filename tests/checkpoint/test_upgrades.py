"""Checkpoints of a script's classes, opened with another Python or other packages."""

import platform
import sys
from pathlib import Path

import pytest
from golden import FOLDER
from support import python, run_script

import rlframe as rl

ANNOTATED = """
import dataclasses, queue, typing, numpy.typing, rlframe

class Scored(typing.Protocol):
    def score(self) -> float: ...

@dataclasses.dataclass
class Options:
    rate: float | None = None

class Run(Scored):
    def __init__(self):
        self.options, self.waiting = Options(0.5), queue.Queue()
    def score(self, values: numpy.typing.ArrayLike = 0, other: typing.Optional["Run"] = None) -> float:
        self.waiting.put(self.options.rate)
        return self.waiting.get()
"""


def test_an_annotated_script_opens_what_python_3_11_saved():
    ran = python("-c", f"{ANNOTATED}\nprint(rlframe.load({str(FOLDER / 'annotated.rlf')!r}).score())")
    assert ran.stdout == "0.5\n"
    assert ("Python 3.11 (now" in ran.stderr) == (sys.version_info[:2] != (3, 11))


def test_another_minor_version_of_python_gives_a_warning(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(platform, "python_version", lambda: "3.10.4")
        rl.save(1, "a.rlf")
    with pytest.warns(UserWarning, match=r"Python 3\.10 \(now 3\.\d+\): trajectories may differ"):
        assert rl.load("a.rlf") == 1


BEFORE = """
class Alias: ...
class Slotted:
    __slots__ = ("old",)
def helper(): return 1
"""
AFTER = """
class Slotted:
    __slots__ = ()
"""
SAVING = """
    import rlframe, library
    from library import helper
    rlframe.checkpoint.manifest._installed_version = lambda name: "0.1"
    made = library.Slotted()
    made.old = 1

    class Annotates:
        field: library.Alias
        def answer(self, value: library.Alias = None, other: made = None): return 42
    class Calls:
        def answer(self): return helper()
    class Holds:
        member = made

    for cls in (Annotates, Calls, Holds):
        rlframe.save(cls(), f"{cls.__name__}.rlf")
    rlframe.save([Holds(), made], "shares.rlf")
    rlframe.save(library.Alias(), "plain.rlf")
"""
LOADING = """
    import rlframe, warnings
    warnings.simplefilter("ignore")
    {}
    for name in ("Annotates", "Calls", "Holds", "shares", "plain"):
        try:
            print(rlframe.load(f"{{name}}.rlf").answer())
        except rlframe.CheckpointError as error:
            print("copy" if "a copy of a script's" in str(error) else "missing")
"""


def test_what_an_upgrade_broke_in_a_saved_copy_matters_only_if_it_is_needed():
    Path("library.py").write_text(BEFORE)
    run_script(SAVING)
    Path("library.py").write_text(AFTER)
    defining = "; ".join(
        f"{name} = type('{name}', (), dict(answer=lambda _: 7))" for name in ("Annotates", "Calls", "Holds")
    )
    assert run_script(LOADING.format(defining)).split() == ["7", "7", "7", "copy", "missing"]
    assert run_script(LOADING.format("")).split() == ["42", "copy", "copy", "copy", "missing"]
