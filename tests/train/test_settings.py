"""A user's own subclass of Settings."""

import dataclasses

import pytest

from rlframe.cli import values
from rlframe.train.settings import PPOSettings, Settings


@dataclasses.dataclass(frozen=True)
class Plain(Settings):
    budget: int = 100
    hidden: tuple[int, ...] = (8,)
    name: str = dataclasses.field(default="a", metadata={"check": lambda name, value: value.upper()})


def test_plain_fields_and_checked_ones_take_changes():
    settings = Plain.for_task("point", {"budget": 1e3, "hidden": [4, 4], "name": "b"})
    assert repr(settings) == "Plain(budget=1000, hidden=(4, 4), name='B')"


def test_a_new_default_keeps_the_check_of_the_base_class():
    @dataclasses.dataclass(frozen=True)
    class Patient(PPOSettings):
        gamma: float = 0.999

    with pytest.raises(ValueError, match="gamma must lie between 0 and 1"):
        Patient(gamma=2)


@pytest.mark.parametrize(
    ("text", "value"), [("0,1", [0, 1]), ("[0,1]", [0, 1]), ("3", 3), ("state", "state"), ("0:2", "0:2")]
)
def test_a_setting_whose_default_is_none_takes_any_kind_of_value(text, value):
    assert values.read_all("--set", [("features", text)], {"features": None}) == {"features": value}
