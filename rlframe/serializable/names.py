"""The stable names under which checkpoints refer to rlframe's definitions, whichever file those are in."""

from collections.abc import Callable, Iterable

Definition = Callable[..., object]

_homes: dict[tuple[str, str], str] = {}


def publish(package: str, definitions: Iterable[Definition]) -> None:
    """Note that `package` has each of `definitions` under its own name, and always will."""
    _homes.update({(definition.__module__, definition.__qualname__): package for definition in definitions})


def publish_unloaded(package: str, module: str, names: Iterable[str]) -> None:
    """The same for definitions in a `module` that is imported only when it is needed."""
    _homes.update({(module, name): package for name in names})


def stable_module(definition: Definition) -> str:
    """The package that has published a class, a function or a method's class. Otherwise its own module."""
    module = definition.__module__
    return _homes.get((module, definition.__qualname__.partition(".")[0]), module)


def is_library_class(cls: type) -> bool:
    """Whether rlframe itself defines `cls`."""
    return cls.__module__.partition(".")[0] == "rlframe"
