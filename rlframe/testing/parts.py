"""What one Python value holds, read from the value itself: its own pickling is what is being checked."""

import collections
import contextlib
import enum
import io
import os
import pathlib
import reprlib
import struct
import sys
import types
import weakref
from collections.abc import Mapping, MappingView
from typing import NamedTuple

import numpy as np
import xxhash

from rlframe.savers.files import path_of
from rlframe.serializable.arguments import inherited

SCALARS = frozenset({types.NoneType, bool, int, float, complex, str, bytes, range, types.EllipsisType})
LONG = 100  # A longer sequence of scalars is compared as a whole.
BLOCK = 1 << 18  # The elements of an array that are copied at a time.
HEAP_TYPE, IMMUTABLE_TYPE = 1 << 9, 1 << 8  # Bits of `type.__flags__`, which tell a class written in C.


class Parts(NamedTuple):
    """A value, taken apart one level deep."""

    text: str
    """The value without its children. Equal values have equal texts, in any process."""

    children: Mapping[str, object] = {}
    """By the step that leads to each, such as `.name` or `[0]`."""

    mutable: bool = True
    """Whether it matters that two holders have the very same object."""

    memory: np.ndarray | None = None
    """An array that lies where the value's data lies."""


def library_of(cls: type) -> str:
    return str(getattr(cls, "__module__", "")).partition(".")[0]


def digest(data: bytes | bytearray) -> str:
    return xxhash.xxh3_64_hexdigest(data)


def scalar_text(value: object) -> str | None:
    """Every bit of a value that has no children and never changes. None for any other."""
    if type(value) is float and value != value:
        return f"nan ({struct.pack('>d', value).hex()})"
    if isinstance(value, str | bytes) and len(value) > LONG:
        return f"{reprlib.repr(value)} ({digest(repr(value).encode() if isinstance(value, str) else value)})"
    if type(value) is int and value.bit_length() > 256:
        return f"a large int ({digest(hex(value).encode())})"
    if type(value) in SCALARS or isinstance(value, np.dtype | pathlib.PurePath):
        return repr(value)
    if isinstance(value, np.generic):
        return f"{value.dtype}({value})"
    if isinstance(value, enum.Enum):
        return f"{type(value).__name__}.{value.name}"
    if isinstance(value, type | types.ModuleType):
        return f"{'class' if isinstance(value, type) else 'module'} {value.__name__}"
    return None


def plain_text(value: object) -> str | None:
    """As `scalar_text`, and also for tuples and frozen sets of such values."""
    if not isinstance(value, tuple | frozenset):
        return scalar_text(value)
    texts = [text for item in value if (text := plain_text(item)) is not None]
    if len(texts) < len(value):
        return None
    return f"({', '.join(texts if isinstance(value, tuple) else sorted(texts))})"


def attributes(value: object) -> dict[str, object]:
    """All in the `__dict__` and the slots of `value`, except the caches of rlframe's own classes."""
    found: dict[str, object] = {}
    with contextlib.suppress(AttributeError):
        found.update(object.__getattribute__(value, "__dict__"))
    caches: set[str] = set()
    for base in type(value).__mro__:
        if library_of(base) == "rlframe" and not caches:
            caches = inherited(base, "_transient")
        for name, slot in vars(base).items() if "__slots__" in vars(base) else ():
            if isinstance(slot, types.MemberDescriptorType):
                with contextlib.suppress(AttributeError):
                    found[name] = slot.__get__(value)
    return {name: child for name, child in found.items() if name not in caches}


def dotted(children: Mapping[str, object]) -> dict[str, object]:
    """In alphabetical order with private names last, since a load may set attributes in any order."""
    return {f".{name}": children[name] for name in sorted(children, key=lambda name: (str(name)[:1] == "_", str(name)))}


def holder(value: object, children: Mapping[str, object], mutable: bool = True) -> Parts:
    return Parts(f"a {type(value).__name__}", dotted(children), mutable)


def array_text(array: np.ndarray) -> str:
    shown = f" {array.tolist()}" if array.size <= 4 else ""
    return f"{array.dtype} array of shape {array.shape}{shown} ({array_digest(array)})"


def array_digest(array: np.ndarray) -> str:
    if array.dtype.names:  # The padding between fields is arbitrary.
        return digest("".join(array_digest(array[name]) for name in array.dtype.names).encode())
    if array.size <= BLOCK and array.dtype.char not in "gG":
        return digest(array.tobytes())
    running = xxhash.xxh3_64()
    flat = array.reshape(-1) if array.flags.c_contiguous else array.flat
    for start in range(0, array.size, BLOCK):
        block = flat[start : start + BLOCK]
        running.update((block.astype(bytes) if array.dtype.char in "gG" else block).tobytes())  # Long doubles pad too.
    return running.hexdigest()


def python_parts(value: object, ignore: frozenset[str]) -> Parts:
    """The parts of anything that needs no knowledge of a library. Keys in `ignore` are left out of dicts."""
    if isinstance(value, np.ndarray):
        return _array(value)
    if isinstance(value, dict | types.MappingProxyType | weakref.WeakKeyDictionary | weakref.WeakValueDictionary):
        return _mapping(value, ignore)
    if isinstance(value, list | tuple | collections.deque):
        return _sequence(value)
    if isinstance(value, MappingView) and library_of(type(value)) == "builtins":
        return _sequence(list(value))  # type: ignore[call-overload]
    if isinstance(value, bytearray | memoryview):
        return _array(np.asarray(value))
    if isinstance(value, types.FunctionType):
        return _function(value)
    if isinstance(value, types.MethodType | types.BuiltinFunctionType):
        name = getattr(value, "__name__", "")
        return Parts(f"the method {name}", {".__self__": value.__self__}, mutable=False)
    if isinstance(value, types.GeneratorType):
        frame = value.gi_frame
        where = f"at line {frame.f_lineno}" if frame else "that has ended"
        return Parts(f"a generator {where}", dotted(frame.f_locals if frame else {}))
    if isinstance(value, weakref.ref):
        return Parts("a weak reference", {"()": value()}, mutable=False)
    if isinstance(value, io.IOBase) and not isinstance(value, io.StringIO | io.BytesIO):
        return _file(value)
    for base in (int, float, str, bytes):
        if isinstance(value, base):
            return Parts(f"{type(value).__name__}({base.__repr__(value)})", dotted(attributes(value)), mutable=False)
    return _object(value)


def _array(array: np.ndarray) -> Parts:
    plain = np.asarray(array)
    if plain.dtype.hasobject:
        return Parts(f"object array of shape {plain.shape}", {".tolist()": plain.tolist()})
    children = {".mask": np.ma.getmaskarray(array).copy()} if hasattr(array, "mask") else {}
    if library_of(type(array)) != "numpy":
        children |= dotted(attributes(array))  # type: ignore[arg-type]
    return Parts(array_text(plain), children, memory=plain)


def _extras(container: object) -> dict[str, object]:
    """The attributes that a subclass adds to a container."""
    standard = library_of(type(container)) in ("builtins", "collections", "weakref")
    return {} if standard else dotted(attributes(container))


def _mapping(mapping: Mapping[object, object], ignore: frozenset[str]) -> Parts:
    if len(mapping) == 3 and all(key in mapping for key in "rlt"):  # An episode's return, length and seconds.
        ignore |= {"t"}
    children: dict[str, object] = {}
    for index, (key, item) in enumerate(dict.items(mapping) if isinstance(mapping, dict) else mapping.items()):
        if (text := plain_text(key)) is None:
            children[f"[key {index}]"], children[f".keys()[{index}]"] = item, key
        elif not (isinstance(key, str) and key in ignore):
            children[f"[{text}]"] = item
    order = {".keys()": ", ".join(step[1:-1] for step in children if step[0] == "[")}  # Loops follow it.
    return Parts(f"a {type(mapping).__name__}", children | _extras(mapping) | order)


def _sequence(items: list[object] | tuple[object, ...] | collections.deque[object]) -> Parts:
    text = f"a {type(items).__name__} of {len(items)}"
    if isinstance(items, collections.deque):
        text += f" with maxlen {items.maxlen}"
    children: dict[str, object] = {}
    if len(items) > LONG and all(scalar_text(item) is not None for item in items):
        running = xxhash.xxh3_64()
        for item in items:
            running.update(f"{scalar_text(item)},".encode())
        text += f" ({running.hexdigest()})"
    elif isinstance(items, tuple) and hasattr(items, "_fields"):
        children = {f".{name}": item for name, item in zip(items._fields, items, strict=False)}
    else:
        children = {f"[{index}]": item for index, item in enumerate(items)}
    return Parts(text, children | _extras(items), mutable=not isinstance(items, tuple))


def _function(function: types.FunctionType) -> Parts:
    """What a function at the top of a module holds belongs to the program, and not to the experiment."""
    children: dict[str, object] = {}
    if "<" in function.__qualname__:
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            with contextlib.suppress(ValueError):  # The variable has no value yet.
                children[name] = cell.cell_contents
        children |= vars(function) | {"__defaults__": function.__defaults__, "__kwdefaults__": function.__kwdefaults__}
    return Parts(f"the function {function.__name__}", dotted(children), mutable=False)


def _file(file: io.IOBase) -> Parts:
    for name in ("stdin", "stdout", "stderr"):
        if file is getattr(sys, name) or file is getattr(sys, f"__{name}__"):
            return Parts(f"sys.{name}", mutable=False)
    if file.closed:
        return Parts("a closed file", mutable=False)
    where = os.path.realpath(path) if (path := path_of(file)) else "without a path"
    uses = " and ".join(use for use, able in (("reading", file.readable()), ("writing", file.writable())) if able)
    return Parts(f"the file {where}, open for {uses} {'text' if isinstance(file, io.TextIOBase) else 'bytes'}")


def _object(value: object) -> Parts:
    cls, children = type(value), attributes(value)
    is_in_c = not cls.__flags__ & HEAP_TYPE or cls.__flags__ & IMMUTABLE_TYPE
    shows_nothing = not (cls.__dictoffset__ or hasattr(cls, "__slots__"))
    if is_in_c or shows_nothing:
        # An iterator or a date shows what it holds only to pickle. What does not pickle is known by its type alone.
        with contextlib.suppress(Exception):
            reduced = value.__reduce_ex__(4)
            if isinstance(reduced, tuple):
                _, args, state, items, pairs, *_ = (*reduced, None, None, None)
                is_known = isinstance(state, dict) and state.keys() <= children.keys()
                children["__reduce__()"] = args, None if is_known else state, list(items or ()), list(pairs or ())
        compared_by_value = cls.__hash__ is not None and cls.__eq__ is not object.__eq__
        return holder(value, children, mutable=not compared_by_value)
    if library_of(cls) == "rlframe" and "__getstate__" in vars(cls):
        state = value.__getstate__()  # It may keep state outside its attributes, as a native batch does.
        children |= {name: state[name] for name in children.keys() & state.keys()}  # type: ignore[attr-defined, index]
    return holder(value, children)
