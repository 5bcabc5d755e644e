"""Python runs this as each process of the tests starts. It leaves rlframe's imports out of garbage collection.

Collecting among them frees nothing, and takes 40% of a short process's time. Later objects are collected as usual.
"""

import builtins
import gc

plain_import = builtins.__import__


def freezing_import(name, *args, **kwargs):
    if name.partition(".")[0] != "rlframe" or not gc.isenabled():
        return plain_import(name, *args, **kwargs)
    builtins.__import__ = plain_import
    gc.disable()
    try:
        return plain_import(name, *args, **kwargs)
    finally:
        gc.freeze()
        gc.enable()


builtins.__import__ = freezing_import
