"""What to change in a model that was written for MuJoCo 1.31."""

import re

from rlframe.physics.mjcf import ModelSource, elements

GLOBAL_COORDINATES = (
    'remove coordinate="global" and give each pos, fromto and orientation in the frame of its parent body '
    '(coordinate="local"). MuJoCo 2.3.3 converts a model when it loads and saves it'
)
CHANGES = {
    ("option", "collision"): 'remove it; for "predefined", set contype and conaffinity to 0 in all geoms',
    ("option", "mpr_iterations"): "rename it to ccd_iterations",
    ("option", "mpr_tolerance"): "rename it to ccd_tolerance",
    ("compiler", "exactmeshinertia"): 'remove it, and set inertia="exact" on the meshes',
}


def advice(source: ModelSource, reason: str) -> str | None:
    """The changes that `source` needs, given MuJoCo's `reason` for refusing it. None if dialect is not the cause."""
    texts = [source.xml, *(content.decode(errors="replace") for name, content in source.files if name.endswith(".xml"))]
    found = [(tag, attributes) for text in texts for tag, attributes, _ in elements(text)]
    changes = {
        (tag, name): CHANGES[tag, name] for tag, attributes in found for name in attributes if (tag, name) in CHANGES
    }
    if any(tag == "compiler" and attributes.get("coordinate") == "global" for tag, attributes in found):
        changes["compiler", "coordinate"] = GLOBAL_COORDINATES
    if unknown := re.search(r"unrecognized attribute:? '(\w+)'.*?Element '(\w+)'", reason):
        changes.setdefault((unknown[2], unknown[1]), "remove it, since MuJoCo no longer has it")
    return "; ".join(f"in <{tag}>, {name}: {change}" for (tag, name), change in changes.items()) or None
