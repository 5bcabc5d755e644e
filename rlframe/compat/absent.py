"""Names that old code imports from libraries that are gone."""

from typing import NoReturn


class Absent:
    """Stands for `name`, and for all its attributes. Any other use raises NotImplementedError, with the `reason`."""

    def __init__(self, name: str, reason: str) -> None:
        self._name, self._reason = name, reason

    def __getattr__(self, name: str) -> "Absent":
        if name.startswith("__") or name in ("_name", "_reason"):
            raise AttributeError(name)
        return Absent(f"{self._name}.{name}", self._reason)

    def __call__(self, *args: object, **kwargs: object) -> NoReturn:
        raise NotImplementedError(f"{self._name} cannot be used: {self._reason}")

    __bool__ = __float__ = __index__ = __iter__ = __getitem__ = __call__

    def __mro_entries__(self, bases: tuple[object, ...]) -> tuple[type]:
        return (type(self._name.rpartition(".")[2], (), {"__init__": self}),)

    def __repr__(self) -> str:
        return f"<{self._name}, which cannot be used: {self._reason}>"
