"""Print a checkpoint's manifest and verify its checksums. Nothing is unpickled."""

import argparse
import json
import warnings

from rlframe.checkpoint import files, listing
from rlframe.checkpoint.errors import ChunkRebuilt
from rlframe.cli import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", metavar="PATH", type=options.path, help="a checkpoint, or a run's folder")
    parser.add_argument("--json", action="store_true", help="print the whole manifest as JSON")


def run(given: argparse.Namespace) -> int:
    with warnings.catch_warnings(record=True, action="always") as faults:
        path, manifest = files.verified_manifest(given.path)
    for fault in faults or ():
        warnings.warn(fault.message, stacklevel=1)
    rebuilt = any(fault.category is ChunkRebuilt for fault in faults or ())
    if given.json:
        print(json.dumps({"path": str(path), **manifest}, indent=2))
        return 0
    run = manifest.get("run", {})
    facts = {
        "object": manifest["object"],
        "saved": f"{manifest['time']} on {manifest['machine']}, in format version {manifest['format_version']}",
        "versions": ", ".join(f"{name} {version}" for name, version in manifest["versions"].items()),
        "size": f"{manifest['bytes']:,} bytes, with {len(manifest['arrays'])} arrays stored apart",
        "score": "" if manifest.get("score") is None else f"{manifest['score']:g}",
        "trainer": run.get("algo"),
        "task": run and f"{run['task']}, with seed {run['seed']}",
        "env": _listed(run.get("env_kwargs")),
        "settings": _listed(run.get("settings") or manifest.get("settings")),
    }
    print(f"{path}: {'damaged, but parity makes it whole' if rebuilt else 'all checksums match'}")
    for name, value in facts.items():
        if value:
            print(f"{name + ':':10}{value}")
    if given.path.is_dir() and (scores := listing.ranking(given.path).scores):
        print("scores:")
        for place, number in enumerate(listing.by_score(scores)):
            print(f"  checkpoint {number}: {scores[number]:g}{'' if place else ' (best)'}")
    print("classes:")
    for entry in manifest["classes"]:
        print(f"  {entry['class']} ({entry['count']})")
        for arguments in filter(None, entry["arguments"]):
            print(f"    {arguments}")
    return 0


def _listed(values: dict[str, str] | None) -> str:
    return ", ".join(f"{name}={value}" for name, value in (values or {}).items())
