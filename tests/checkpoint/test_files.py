"""save and load."""

import json
import os
import pickle
import random
import socket
import struct
import sys
import types
from pathlib import Path

import numpy as np
import pytest
import xxhash
from hypothesis import example, given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from support import assert_identical, command, global_state, python, run_script, write_script

import rlframe as rl
from rlframe.checkpoint import container, manifest


class Tripwire:
    """Leaves a file behind when it is unpickled."""

    def __reduce__(self):
        return os.mkdir, ("unpickled",)


@pytest.fixture(scope="module")
def good(tmp_path_factory):
    path = tmp_path_factory.mktemp("good") / "good.rlf"
    rl.save([Tripwire(), np.arange(9000.0)], path)
    return path.read_bytes()


def assert_refused(content, cause=""):
    Path("bad.rlf").write_bytes(content)
    with pytest.raises(rl.CheckpointError, match=rf"bad\.rlf.*{cause}"):
        rl.load("bad.rlf")
    assert not Path("unpickled").exists()


def resealed(content, version=1, manifest_size=None, edit=lambda manifest: None):
    """A file with valid checksums, written from the specification in docs/checkpoint-format.md."""
    offset, size = struct.unpack_from("<QQ", content, 12)
    entries = json.loads(content[offset : offset + size])
    edit(entries)
    text = json.dumps(entries).encode()
    fields = (
        b"\x89RLFRAME" + struct.pack("<IQQ", version, offset, manifest_size or len(text)) + xxhash.xxh3_128_digest(text)
    )
    return fields + xxhash.xxh3_128_digest(fields) + content[60:offset] + text


@given(st.data())
def test_any_flipped_byte_or_cut_is_found_before_unpickling(good, data):
    position = data.draw(st.integers(0, len(good) - 1) | st.integers(len(good) - 2000, len(good) - 1))
    flipped = bytes([good[position] ^ data.draw(st.integers(1, 255))])
    assert_refused(good[:position] + flipped + good[position + 1 :])
    assert_refused(good[:position])


def test_every_byte_of_the_header_is_guarded(good):
    for position in range(container.HEADER_BYTES):
        for value in {0x80, ord("."), good[position] ^ 1} - {good[position]}:
            assert_refused(good[:position] + bytes([value]) + good[position + 1 :], "damaged")


def test_each_kind_of_damage_is_named(good):
    assert_refused(b"", "empty")
    assert_refused(good[:-5], "truncated")
    assert_refused(good + b"x", "extra bytes")
    assert_refused(b"iteration,env_steps\n", "not a checkpoint")
    assert_refused(pickle.dumps([Tripwire(), 1])[:-2], "not a checkpoint")
    assert_refused(resealed(good, version=3), "format version 3, newer")
    assert_refused(resealed(good, manifest_size=1 << 40), "limit")
    assert_refused(resealed(good, edit=lambda m: m["pickle"].update(chunks=["../x"])), "malformed")
    Path("fine.rlf").write_bytes(resealed(good))
    assert rl.load("fine.rlf")[1][-1] == 8999


@given(
    dtype=arrays.scalar_dtypes() | arrays.array_dtypes(),
    rows=st.sampled_from([0, 3, 40_000]),
    layout=st.sampled_from(
        [lambda a: a, np.asfortranarray, lambda a: a[::2, ::-1], lambda a: np.broadcast_to(a, a.shape)]
    ),
)
@example(dtype=np.dtype(">M8[s]"), rows=3, layout=np.asarray)
def test_arrays_come_back_equal_shared_and_writable(dtype, rows, layout):
    dtype = dtype if dtype.itemsize < 64 else np.dtype("f4")
    array = layout(np.frombuffer(bytearray(np.random.bytes(rows * 4 * dtype.itemsize)), dtype).reshape(rows, 4))
    rl.save([array, array], "a.rlf")
    loaded, again = rl.load("a.rlf")
    assert loaded is again
    assert (loaded.flags.writeable, loaded.flags.fnc) == (True, array.flags.fnc)
    assert_identical(loaded, array)


def test_plain_pickles_load():
    for protocol in (0, 2, 5):
        Path("plain.pkl").write_bytes(pickle.dumps({"a": 1}, protocol))
        assert rl.load("plain.pkl") == {"a": 1}


def test_the_global_random_state_is_restored_only_on_request():
    np.random.randn()
    rl.save(rl.HopperEnv(), "a.rlf")
    expected = np.random.randn(3).tolist(), random.random()
    before = global_state()
    rl.load("a.rlf")
    assert global_state() == before
    rl.load("a.rlf", restore_rng=True)
    assert (np.random.randn(3).tolist(), random.random()) == expected


def test_a_failed_save_names_the_attribute_and_keeps_the_old_file():
    rl.save(1, "deep/folder/a.rlf")
    with socket.socket() as client, pytest.raises(rl.SaveError, match=r"dict\['x'\]\.clients\[0\] \(socket\.socket\)"):
        rl.save({"x": types.SimpleNamespace(clients=[client])}, "deep/folder/a.rlf")
    assert (rl.load("deep/folder/a.rlf"), os.listdir("deep/folder")) == (1, ["a.rlf"])


def test_other_package_versions_give_a_warning(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(manifest, "_installed_version", lambda name: "0.1")
        rl.save(1, "a.rlf")
    with pytest.warns(UserWarning, match=r"mujoco 0\.1 \(now 4.*trajectories may differ"):
        assert rl.load("a.rlf") == 1


SCRIPT = """
    import sys, rlframe
    def helper():
        return {0}
    class Experiment(rlframe.Serializable):
        def __init__(self, captured):
            self.function, self.closure = helper, lambda: captured
        def answer(self):
            return {0}
    if sys.argv[1] == "save":
        rlframe.save(Experiment(5), "a.rlf")
    e = rlframe.load("a.rlf")
    print(isinstance(e, Experiment), e.answer(), e.function(), e.closure(), Experiment(0).answer())
"""


def test_a_fixed_script_resumes_with_its_new_code_and_another_program_with_the_saved():
    assert run_script(SCRIPT.format(1), "save") == "True 1 1 5 1"
    assert run_script(SCRIPT.format(2), "load") == "True 2 2 5 2"
    other = "import rlframe; e = rlframe.load('a.rlf'); rlframe.save(e, 'a.rlf'); print(e.answer(), e.function(), e)"
    assert python("-c", other).stdout == "1 1 Experiment(captured=5)\n"
    assert run_script(SCRIPT.format(3), "load") == "True 3 3 5 3"


def test_a_scripts_function_keeps_the_global_network_that_was_saved_with_it():
    source = """
        import sys, rlframe
        network = {{"weight": 1}}
        def reward():
            return network["weight"] * {}
        class User:
            def reward(self):
                return network["weight"]
        if sys.argv[1] == "save":
            rlframe.save((network, reward, User()), "a.rlf")
        else:
            saved = rlframe.load("a.rlf")
            saved[0]["weight"] += 1
            print(saved[1]())
            rlframe.save(saved, "a.rlf")
    """
    run_script(source.format(1), "save")
    result = python(write_script(source.format(10)), "load")
    assert result.stdout == "20\n"
    assert "User uses the script's global network" in result.stderr
    assert run_script(source.format(100), "load") == "300"


@pytest.mark.parametrize("rename", [{"old_home.Thing": "new_home.Thing"}, {"old_home": "new_home"}])
def test_a_moved_class_is_named_with_its_cure(rename, monkeypatch, tmp_path):
    write_script("class Thing: pass", "old_home.py")
    python("-c", "import old_home, rlframe; rlframe.save(old_home.Thing(), 'a.rlf')")
    os.rename("old_home.py", "new_home.py")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(rl.CheckpointError, match=r'a\.rlf holds old_home\.Thing.*rename=\{"old_home\.Thing": '):
        rl.load("a.rlf")
    assert type(rl.load("a.rlf", rename=rename)) is sys.modules.pop("new_home").Thing


@pytest.mark.filterwarnings("ignore:.*trajectories may differ")
def test_a_function_that_another_python_saved_raises_and_the_rest_loads():
    def by_python_3_9(manifest):
        manifest["versions"]["python"] = "3.9.1"

    run_script(SCRIPT.format(1), "save")
    Path("a.rlf").write_bytes(resealed(Path("a.rlf").read_bytes(), edit=by_python_3_9))
    result = python("script.py", "load", check=False)
    assert "only it can run: Experiment.__init__.<locals>.<lambda>. The rest" in result.stderr
    assert result.stderr.endswith("was saved by Python 3.9, and runs only there: use that Python, or define it anew.\n")
    with pytest.warns(UserWarning, match=r"Experiment\.answer"):
        assert rl.load("a.rlf").function.__name__ == "helper"


def test_inspect_verifies_and_unpickles_nothing():
    rl.save([Tripwire(), rl.HopperEnv(alive_coeff=3)], "a.rlf")
    assert "alive_coeff=3" in command("inspect", "a.rlf").stdout
    found = json.loads(command("inspect", "a.rlf", "--json").stdout)
    assert (found["format_version"], found["versions"]["numpy"]) == (2, np.__version__)
    assert found["versions"]["rlframe"] == rl.__version__
    assert found["classes"][0]["class"] == "rlframe.HopperEnv"
    with open("a.rlf", "r+b") as file:
        file.seek(100)
        file.write(b"oops")
    result = command("inspect", "a.rlf", check=False)
    assert (result.returncode, result.stderr.count("\n"), os.listdir()) == (1, 1, ["a.rlf"])
    assert "checksum" in result.stderr
