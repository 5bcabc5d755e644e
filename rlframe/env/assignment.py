"""Whether `wrapper.x = 1` stands in one of the wrapper's own methods.

Released programs rely on this: a wrapper's own `self.t = 0` stays on it, and the same line anywhere else reaches the
env that has a `t`. Only the stack tells the two apart. Nothing else in rlframe looks at its caller, and
`set_wrapper_attr` does not.
"""

import inspect
from types import FrameType


def is_own(wrapper: object, name: str, frame: FrameType) -> bool:
    """Whether a method of `wrapper` is assigning `name`. `frame` has called `__setattr__`."""
    return _is_method_of(wrapper, _assigning_frame(wrapper, name, frame))


def _assigning_frame(wrapper: object, name: str, frame: FrameType) -> FrameType:
    """The frame that assigns `name`: `frame`, or the first beyond the `__setattr__` methods that pass it on.

    Only the frame tells a method's own `self.t = 0` from the same assignment in a function that the method calls.
    """
    overrides = [getattr(vars(base).get("__setattr__"), "__code__", None) for base in type(wrapper).__mro__]
    while frame.f_back and (frame.f_code.co_name == "__setattr__" or frame.f_code in overrides):
        given = inspect.getargvalues(frame)
        values = [given.locals.get(each) for each in given.args] + list(given.locals.get(given.varargs or "", ()))
        if not any(isinstance(value, str) and value == name for value in values[:2]):
            break
        frame = frame.f_back
    return frame


def _is_method_of(wrapper: object, frame: FrameType) -> bool:
    """Whether `frame` runs code of the wrapper's class, on this wrapper."""
    scopes = frame.f_code.co_qualname.split(".")[:-1]
    if not any(base.__name__ in scopes for base in type(wrapper).__mro__):
        return False
    first_argument = frame.f_code.co_varnames[0] if frame.f_code.co_argcount else "self"
    return frame.f_locals.get("self", frame.f_locals.get(first_argument)) is wrapper
