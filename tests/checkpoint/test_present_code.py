"""A load uses the present definitions, and its functions act on the loaded objects."""

import functools
import importlib
from pathlib import Path

import pytest
from support import ROOT, python, run_script

import rlframe
from rlframe.serializable import versions

CELL = """
class Agent(rlframe.Serializable):
    def __init__(self):
        self.bound, self.function = self.act, reward
    def act(self):
        return {0}
def reward():
    return {0}
"""
SHOW = "a = rlframe.load('a.rlf'); print(type(a) is Agent, a.act(), a.bound(), a.function())"
SAVE = "rlframe.save(agent, 'a.rlf')"


def notebook(*cells):
    program = (
        "from IPython import InteractiveShell\nshell = InteractiveShell.instance()\n"
        f"for cell in {('import rlframe', *cells)!r}: shell.run_cell(cell).raise_error()"
    )
    return python("-c", program, env={"IPYTHONDIR": str(Path.cwd())}).stdout.splitlines()


def test_a_notebook_loads_with_the_cell_that_ran_last():
    saved_before = CELL.format(1), "agent = Agent()", SAVE, CELL.format(2), SHOW
    saved_after = SAVE, SHOW, CELL.format(3), SHOW
    assert notebook(*saved_before, *saved_after) == ["True 2 2 2", "True 2 2 2", "True 3 3 3"]


def test_classes_of_one_name_that_are_both_meant_stay_apart():
    loop = "all = []\nfor k in (1, 2):\n class A:\n  gain = k\n  def act(self): return self.gain\n all.append(A())"
    renamed = CELL.format(3), "Old = Agent; all.append(Old())", CELL.format(4), "all.append(Agent())"
    derived = "class Agent(Agent):\n def act(self): return 5", "all.append(Agent())"
    show = "rlframe.save(all, 'a.rlf'); print([a.act() for a in rlframe.load('a.rlf')])"
    assert notebook(loop, *renamed, *derived, show) == ["[1, 2, 3, 4, 5]"]


def reloaded(value):
    rlframe.save(value, "a.rlf")
    return rlframe.load("a.rlf")


class Cached(rlframe.Serializable):
    def __init__(self):
        self.seen = []
        self.see = functools.lru_cache(3, typed=True)(self._see)

    def _see(self, value):
        self.seen.append(value)


def test_a_cache_around_a_method_acts_on_the_loaded_object_and_warns_that_it_is_empty():
    (cached := Cached()).see(1)
    with pytest.warns(UserWarning, match="cache of Cached._see loads empty"):
        loaded = reloaded(cached)
    loaded.see(2), loaded.see(2)
    assert (cached.seen, loaded.seen, loaded.see.cache_parameters()) == ([1], [1, 2], {"maxsize": 3, "typed": True})


class Rebuilt(rlframe.Serializable):
    rebuild_on_load = ("note",)

    def __init__(self, closure):
        self.notes = notes = []
        numbers, append = (number for number in range(9)), notes.append
        self.note = (lambda: notes.append(next(numbers))) if closure else (lambda: append(next(numbers)))


def test_a_rebuilt_closure_has_the_loaded_attribute():
    (loaded := reloaded(Rebuilt(closure=True))).note()
    assert loaded.notes == [0]


def test_a_rebuilt_function_that_keeps_the_constructors_object_warns():
    with pytest.warns(UserWarning, match=r"Rebuilt\.note was rebuilt .* Make it in Rebuilt\.rebuild_attributes"):
        reloaded(Rebuilt(closure=False))


def test_class_methods_and_static_methods_get_the_present_code():
    cell = "class A:\n @classmethod\n def c(cls): return {0}\n @staticmethod\n def s(): return {0}"
    save, show = "rlframe.save([A.c, A.s], 'a.rlf')", "print([f() for f in rlframe.load('a.rlf')])"
    assert notebook(cell.format(1), save, cell.format(2), show, "del A", show) == ["[2, 2]", "[1, 1]"]


def test_an_object_from_before_a_reload_is_saved_with_a_warning(monkeypatch):
    Path("reloaded_agent.py").write_text("class Agent:\n    def act(self): return 1")
    monkeypatch.syspath_prepend(Path.cwd())
    agent = (module := importlib.import_module("reloaded_agent")).Agent()
    importlib.reload(module)
    with pytest.warns(UserWarning, match="saved with the old code"):
        assert reloaded(agent).act() == 1


@pytest.mark.parametrize("save", ["rlframe.save(Mine, 'a')", "open('a', 'wb').write(cloudpickle.dumps(Mine))"])
def test_a_scripts_class_keeps_the_declarations_that_equal_its_bases(save):
    classes = (
        "class Base(rlframe.HopperEnv): state_version = 2\n"
        "class Middle(Base): batched = True\n"
        "class Mine(Middle): batched, state_version = True, 2"
    )
    python("-c", f"import cloudpickle, rlframe\n{classes}\n{save}")
    mine = rlframe.load("a")
    assert [cls.batched for cls in mine.__mro__[:3]] == [True, True, False]
    assert (mine.state_version, versions.current(mine)["__main__:Mine"]) == (2, 2)
    assert rlframe.EnvBatcher(mine).backend == "native"


def test_a_scripts_class_loads_whole_where_the_script_is_not():
    classes = """
import functools, rlframe
class Heavy: mass = 9
class Robot(Heavy): pass
class Light: mass = 1
class Mine(Robot, Light, rlframe.Serializable):
    mass = 1
    def __getstate__(self): return super().__getstate__()
    def __init_subclass__(cls): pass
    @staticmethod
    @functools.lru_cache
    def twice(x): return 2 * x
rlframe.save(Mine(), "a.rlf")
"""
    python("-c", classes)
    mine = rlframe.load("a.rlf")
    assert (reloaded(mine).mass, mine.mass, mine.twice(2)) == (1, 1, 4)


def test_a_scripts_class_finds_its_model_in_a_worker():
    Path("paper").mkdir()
    Path("paper/hopper.xml").write_text((ROOT / "assets/point.xml").read_text())
    script = """
        import rlframe
        class Mine(rlframe.MujocoEnv):
            FILE = "hopper.xml"
        with rlframe.EnvBatcher(Mine, n=2, backend="process") as batch:
            print(batch.get_attr("model.nq"), Mine().model.nq)
    """
    assert run_script(script, name="paper/train.py") == "[3, 3] 3"


def test_a_job_that_got_its_class_by_value_is_told_that_the_saved_code_goes_on():
    job = "with rlframe.Checkpointer('run') as c: c.save(c.load_or_create(pickle.load(open('job', 'rb'))))"
    for version in (1, 2):
        python("-c", f"import cloudpickle, rlframe{CELL.format(version)}cloudpickle.dump(Agent, open('job', 'wb'))")
        warned = python("-c", f"import pickle, rlframe\n{job}").stderr
        assert ("saved code of Agent" in warned) == (version == 2)


def test_definitions_that_share_a_name_come_back_from_a_worker_as_they_went():
    script = """
        import rlframe
        def doubled(function): return lambda: 2 * function()
        @doubled
        def reward(): return 1
        bonuses, classes = [], []
        for k in (10, 20):
            def bonus(k=k): return k
            class Task(rlframe.PointEnv): level = k
            bonuses.append(bonus), classes.append(Task)
        with rlframe.EnvBatcher(classes[0], n=1, backend="process") as batch:
            batch.set_attr("functions", [[reward, bonuses[0]]])
            env = batch.get_env(0)
        print([function() for function in env.functions], env.level)
    """
    assert run_script(script) == "[2, 10] 10"
