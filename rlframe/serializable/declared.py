"""Class attributes that count only in the class that declares them."""

from rlframe.serializable.names import is_library_class


def keep_declared(cls: type, name: str) -> None:
    """Have a copy of `cls` in another process declare `name` too, if `cls` does.

    cloudpickle leaves out an attribute of a script's class that is the very object of a base, as `True` or `2` may be.
    In a `staticmethod`, the value reads the same and is another object.
    """
    value = vars(cls).get(name)
    if value and not is_library_class(cls) and any(vars(base).get(name) is value for base in cls.__bases__):
        setattr(cls, name, staticmethod(value))
