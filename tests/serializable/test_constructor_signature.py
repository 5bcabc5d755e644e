"""What `inspect`, `help` and tracebacks show of a Serializable's constructor."""

import dataclasses
import inspect
import pydoc
import traceback

import pytest

import rlframe


def family():
    """New classes, since the first use of one changes it."""

    class Own(rlframe.Serializable):
        def __init__(self, size, rate=0.5):
            """Takes a size."""
            if size < 0:
                raise ValueError("negative")

    class Inherits(Own):
        pass

    class Plain:
        def __init__(self, size, rate=0.5):
            pass

    class Mixed(rlframe.Serializable, Plain):
        pass

    class WithNew(rlframe.Serializable):
        def __new__(cls, *args, **kwargs):
            return super().__new__(cls)

        def __init__(self, size, rate=0.5):
            pass

    @dataclasses.dataclass
    class Fields(rlframe.Serializable):
        size: int
        rate: float = 0.5

    return {cls.__name__: cls for cls in (Own, Inherits, Mixed, WithNew, Fields)}


@pytest.mark.parametrize("name", family())
def test_a_class_has_its_constructors_signature_before_and_after_its_first_use(name):
    cls = family()[name]
    assert list(inspect.signature(cls).parameters) == ["size", "rate"]
    cls(1)
    assert list(inspect.signature(cls).parameters) == ["size", "rate"]


def test_a_class_without_a_constructor_shows_no_arguments_and_its_objects_show_those_of_a_call():
    schedule = rlframe.NoVideoSchedule()
    assert not inspect.signature(type(schedule)).parameters
    assert list(inspect.signature(schedule).parameters) == ["episode"]


def test_annotations_written_as_text_can_be_evaluated():
    class Quoted(rlframe.Serializable):
        def __init__(self, size: "int"):
            pass

    Quoted(1)
    assert inspect.signature(Quoted, eval_str=True).parameters["size"].annotation is int


def test_source_help_and_tracebacks_lead_to_the_constructor_itself():
    cls = family()["Own"]
    with pytest.raises(ValueError, match="negative") as raised:
        cls(-1)
    frames = [frame for frame, _ in traceback.walk_tb(raised.tb) if not frame.f_locals.get("__tracebackhide__")]
    assert {frame.f_code.co_filename for frame in frames} == {__file__}
    assert "Takes a size." in inspect.getsource(cls.__init__)
    assert "Takes a size." in pydoc.render_doc(cls)
