"""From a notebook, every public name leads to its real definition and says what it takes."""

import ast
import functools
import inspect
import pydoc
import re
import traceback
from pathlib import Path

import numpy as np
import pytest
from public_api import is_ours

import rlframe
from rlframe import saved_names

PUBLIC = [
    f"{module.__name__}:{name}"
    for module in (rlframe, rlframe.v5, rlframe.spaces)
    for name in module.__all__
    if inspect.isclass(value := getattr(module, name)) or inspect.isfunction(value)
]
HEAVY = [pytest.param(f"rlframe:{name}", marks=pytest.mark.heavy) for name in saved_names.NEED_TORCH]
VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)


@pytest.fixture(params=[*PUBLIC, *HEAVY])
def definition(request):
    found = pydoc.locate(request.param.replace(":", "."))
    if inspect.isclass(found) and issubclass(found, rlframe.Serializable):
        found.__new__(found)  # The first object puts the recorder of arguments in front of the constructor.
    return found


@functools.cache
def top_level(file):
    return {getattr(node, "name", None): node for node in ast.parse(Path(file).read_text()).body}


def written(definition):
    """The statement that defines a class or a function, from the file that Python names for it."""
    return top_level(inspect.getsourcefile(definition))[definition.__name__]


def written_arguments(function):
    given = function.args
    listed = [*given.posonlyargs, *given.args, given.vararg, *given.kwonlyargs, given.kwarg]
    return [argument.arg for argument in listed if argument]


def constructor_of(cls):
    """The class whose body has the constructor that `cls` uses, and that constructor's arguments."""
    for base in filter(is_ours, cls.__mro__):
        if base is rlframe.serializable.SerializableBase or base.__name__ not in top_level(inspect.getsourcefile(base)):
            continue
        for node in written(base).body:
            if getattr(node, "name", None) in ("__init__", "__new__"):
                return base, written_arguments(node)[1:]
    return None, []


def members(cls):
    """Each public method and property that `cls` has from rlframe, with the function behind it."""
    for name in dir(cls):
        owner = next((base for base in cls.__mro__ if name in vars(base)), None)
        if name[0] != "_" and is_ours(owner):
            value = vars(owner)[name]
            function = inspect.unwrap(value.fget if isinstance(value, property) else value)
            if inspect.isfunction(function):
                yield name, function


def docstring_of(cls, name):
    """A member's own docstring, or else that of the nearest base."""
    return next(filter(None, (vars(base)[name].__doc__ for base in cls.__mro__ if name in vars(base))), "")


def unnamed(arguments, docstring):
    """The arguments that `docstring` neither lists nor mentions as code."""
    return [name for name in arguments if not re.search(rf"^ +\**{name}:|`\**{name}\b", docstring, re.MULTILINE)]


def test_source_is_the_real_definition(definition):
    assert ast.dump(ast.parse(inspect.getsource(definition)).body[0]) == ast.dump(written(definition))
    for name, function in members(definition) if inspect.isclass(definition) else ():
        assert re.search(rf"\b({name}|def {function.__name__}|lambda)\b", inspect.getsource(function))
        assert Path(inspect.getsourcefile(function)).is_relative_to(Path(rlframe.__file__).parent)


def test_signature_has_the_arguments_as_written(definition):
    if inspect.isfunction(definition):
        assert list(inspect.signature(definition).parameters) == written_arguments(written(definition))
    elif (constructor := constructor_of(definition))[0]:
        assert list(inspect.signature(definition).parameters) == constructor[1]


def test_help_shows_the_docstring_and_the_arguments(definition):
    shown = pydoc.plain(pydoc.render_doc(definition))
    assert ast.get_docstring(written(definition)).splitlines()[0] in shown
    arguments = constructor_of(definition)[1] if inspect.isclass(definition) else written_arguments(written(definition))
    assert [name for name in arguments if not re.search(rf"[( *]{name}[:,=)]", shown)] == []


def test_docstring_names_each_argument(definition):
    if inspect.isfunction(definition):
        assert unnamed(written_arguments(written(definition)), definition.__doc__) == []
    elif (constructor := constructor_of(definition))[0]:
        assert unnamed(constructor[1], constructor[0].__doc__) == []


@pytest.mark.parametrize("name", [*PUBLIC, *HEAVY])
def test_each_method_and_property_has_a_docstring_that_names_its_arguments(name):
    cls, faults = pydoc.locate(name.replace(":", ".")), {}
    for member, function in members(cls) if inspect.isclass(cls) else ():
        docstring = docstring_of(cls, member)
        arguments = [p.name for p in inspect.signature(function).parameters.values() if p.kind not in VARIADIC]
        if missing := unnamed(set(arguments) - {"self", "cls"}, docstring) if docstring else "no docstring":
            faults[function.__qualname__] = missing
    assert faults == {}


def frames_of(call):
    with pytest.raises(ValueError) as caught:
        call()
    return [(frame.filename, frame.name) for frame in traceback.extract_tb(caught.tb) if frame.line]


@pytest.mark.parametrize(
    ("cls", "arguments"),
    [
        (rlframe.HopperEnv, {"action_noise": -1}),
        (rlframe.v5.AntEnv, {"width": 0}),
        (rlframe.Discrete, {"n": 0}),
        (rlframe.EnvBatcher, {"env_class": rlframe.HopperEnv, "n": 0}),
    ],
)
def test_traceback_of_a_constructor_names_its_file(cls, arguments):
    assert (inspect.getsourcefile(cls), "__init__") in frames_of(lambda: cls(**arguments))


def test_traceback_of_a_step_names_the_file_of_each_layer():
    class OwnStep(rlframe.HopperEnv):
        def step(self, action):
            return super().step(action)

    env = rlframe.RunningNormalize(OwnStep())
    env.reset()
    files = [file for file, name in frames_of(lambda: env.step(np.zeros(7))) if name == "step"]
    assert files == [inspect.getsourcefile(rlframe.Wrapper), __file__, inspect.getsourcefile(rlframe.MujocoEnv)]


def test_a_constructor_inherits_no_docstring_from_the_recording_of_arguments():
    assert inspect.getdoc(rlframe.HopperEnv.__init__) == inspect.getdoc(object.__init__)


def test_dir_of_a_wrapper_lists_the_names_that_it_forwards():
    inner = rlframe.HopperEnv()
    env = rlframe.TimeLimit(rlframe.normalize(inner), 10)
    forwarded = set(dir(env)) - set(object.__dir__(env))
    assert {"model", "get_body_com"} <= forwarded
    assert [name for name in forwarded if hasattr(inner, name) and not hasattr(env, name)] == []
    assert "step" in dir(rlframe.TimeLimit.__new__(rlframe.TimeLimit))


def test_importing_everything_leaves_the_typing_of_python_alone():
    names = {}
    exec("import typing\nfrom rlframe import *", names)
    assert names["typing"].__name__ == "typing"
    assert rlframe.typing.__name__ == "rlframe.typing"
