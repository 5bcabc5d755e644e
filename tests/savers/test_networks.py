"""Compiled functions, hooks, parametrizations and schedulers, in the real PyTorch and JAX."""

import copy
import functools
import pickle
from pathlib import Path

import golden
import pytest
from support import python

import rlframe
from rlframe.savers import torch_internals
from rlframe.testing.differences import compare
from rlframe.testing.snapshot import Walk

pytestmark = [pytest.mark.heavy, pytest.mark.filterwarnings("error::UserWarning")]


@pytest.fixture(autouse=True)
def libraries():
    global torch
    import torch


def reloaded(value):
    rlframe.save(value, "a.rlf")
    return rlframe.load("a.rlf")


def assert_resumes(original, advance, copied=reloaded):
    loaded = copied(original)
    for advances in range(4):
        compare(Walk(original, frozenset()).snapshot, Walk(loaded, frozenset()).snapshot, advances)
        advance(original), advance(loaded)
    return loaded


class Learner(rlframe.Serializable):
    def __init__(self, wrap):
        self.net = torch.nn.Linear(2, 2)
        self.optimizer = torch.optim.SGD(self.net.parameters(), 0.1)
        self.loss = wrap(self)

    def _loss(self, x):
        return self.net(x).square()

    def advance(self):
        self.optimizer.zero_grad()
        self.loss(torch.ones(3, 2)).sum().backward()
        self.optimizer.step()


class Listed(Learner):
    rebuild_on_load = ("loss",)


def eager(function):
    return torch.compile(function, backend="eager")


WRAPS = {
    "method": lambda self: eager(self._loss),
    "method of a part": lambda self: eager(self.net.forward),
    "part": lambda self: eager(self.net),
    "closure": lambda self: eager(lambda x, net=self.net: net(x)),
    "partial": lambda self: functools.partial(eager(Learner._loss), self),
    "vmap": lambda self: torch.vmap(self.net),
}


@pytest.mark.parametrize("cls", [Learner, Listed])
@pytest.mark.parametrize("wrap", WRAPS)
def test_a_wrapped_function_trains_the_loaded_network(cls, wrap):
    torch.compiler.reset()
    learner = cls(WRAPS[wrap])
    learner.advance()
    assert_resumes(learner, Learner.advance)


@pytest.mark.parametrize("copied", [reloaded, copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))])
def test_a_module_compiled_in_place_stays_compiled(copied):
    learner = Learner(its_net)
    learner.net = learner.loss = squared(learner.net)
    learner.net.compile(backend="eager", dynamic=False, fullgraph=True)
    loaded = assert_resumes(learner, Learner.advance, copied)
    call, options = torch_internals.compiled_from(vars(loaded.net)[torch_internals.COMPILED_CALL])
    assert call.__self__ is loaded.net
    assert options == {"backend": "eager", "dynamic": False, "fullgraph": True}


def squared(net):
    """PyTorch does not compile its own layers in place."""
    global Squared

    class Squared(torch.nn.Sequential):
        def forward(self, x):
            return self[0](x).square()

    return Squared(net)


def its_net(learner):
    return learner.net


def test_the_default_compiler_keeps_its_mode():
    compiled = reloaded(torch.compile(torch.sin, mode="reduce-overhead", dynamic=True))
    options = {"dynamic": True, "fullgraph": False, "options": {"triton.cudagraphs": True}}
    assert torch_internals.compiled_from(compiled) == (torch.sin, options)


@pytest.mark.parametrize("order", [1, -1])
def test_a_loaded_handle_removes_its_hook_and_no_other(order):
    weight = torch.ones(1, requires_grad=True)
    weight.register_hook(lambda gradient: 2 * gradient)
    handles = (
        weight.register_hook(torch.neg),
        weight.register_post_accumulate_grad_hook(lambda w: w.grad.add_(1) and None),
    )
    weight, handles = reloaded([weight, handles][::order])[::order]
    gradients = []
    for handle in (*handles, None):
        weight.grad = None
        weight.sum().backward()
        gradients.append(weight.grad.item())
        handle and handle.remove()
    assert gradients == [-1, 3, 2]


def test_a_new_hook_does_not_replace_a_loaded_one(monkeypatch):
    monkeypatch.setattr(torch.utils.hooks.RemovableHandle, "next_id", 0)
    weight = torch.ones(1, requires_grad=True)
    weight.register_hook(torch.neg)
    rlframe.save(weight.requires_grad_(False), "a.rlf")
    torch.utils.hooks.RemovableHandle.next_id = 0  # As in a new process.
    weight = rlframe.load("a.rlf").requires_grad_()
    weight.register_hook(lambda gradient: 2 * gradient)
    weight.sum().backward()
    assert weight.grad.item() == -2


@pytest.mark.parametrize("copied", [reloaded, copy.deepcopy])
@pytest.mark.parametrize("name", ["spectral_norm", "weight_norm", "orthogonal"])
def test_a_parametrized_module_resumes(name, copied):
    learner = Learner(its_net)
    getattr(torch.nn.utils.parametrizations, name)(learner.net)
    torch.nn.utils.parametrize.register_parametrization(learner.net, "bias", torch.nn.Tanh())
    learner.optimizer = torch.optim.Adam(learner.net.parameters())
    learner.advance()
    learner.optimizer.zero_grad()  # deepcopy drops gradients.
    loaded = reloaded(assert_resumes(learner, Learner.advance, copied))
    for tensor in ("weight", "bias"):
        torch.nn.utils.parametrize.remove_parametrizations(loaded.net, tensor)
    assert type(loaded.net) is torch.nn.Linear


def test_a_parametrized_recurrent_module_resumes():
    net = torch.nn.utils.parametrizations.spectral_norm(torch.nn.GRU(2, 8), "weight_hh_l0")
    net(torch.ones(3, 2))
    before = copy.deepcopy(net.state_dict())
    loaded = reloaded(net)
    assert all(torch.equal(before[name], value) for name, value in net.state_dict().items())
    for _ in range(2):
        assert torch.equal(net(torch.ones(3, 2))[0], loaded(torch.ones(3, 2))[0])


@pytest.mark.parametrize("before", [0, 1, 3])
def test_schedulers_resume_without_a_warning(before):
    def advance(learner):
        learner.advance()
        learner.scheduler.step()

    learner, kinds = Learner(its_net), torch.optim.lr_scheduler
    phases = [kind(learner.optimizer, 2) for kind in (kinds.StepLR, kinds.CosineAnnealingLR, kinds.PolynomialLR)]
    learner.scheduler = kinds.SequentialLR(learner.optimizer, phases, [2, 4])
    for _ in range(before):
        advance(learner)
    assert_resumes(learner, advance, lambda value: reloaded(reloaded(value)))


class Jitted:
    def __init__(self):
        import jax

        self.key, self.weights = jax.random.key(0), jax.numpy.ones(3)
        self.gradient, self.split = jax.jit(jax.grad(self._loss)), jax.jit(jax.random.split)

    def _loss(self, weights, key):
        import jax

        return (weights * jax.random.normal(key, (3,))).sum()

    def advance(self):
        self.key, key = self.split(self.key)
        self.weights -= self.gradient(self.weights, key)


def test_jax_resumes_and_its_differences_are_found():
    program = f"import rlframe, sys; sys.path[:0] = {[str(Path(__file__).parent)]}; "
    python("-c", program + "import test_networks as t; t.check_jax()")  # JAX's threads would make later forks warn.


def check_jax():
    rlframe.check_resume(Jitted, Jitted.advance)
    first, second = Jitted(), Jitted()
    second.key, _ = second.split(second.key)
    with pytest.raises(rlframe.ResumeCheckError, match=r"Jitted\.key differs"):
        compare(Walk(first, frozenset()).snapshot, Walk(second, frozenset()).snapshot, 0)
    with pytest.raises(rlframe.ResumeCheckError, match="ArrayImpl differs"):
        compare(Walk(first.weights, frozenset()).snapshot, Walk(-first.weights, frozenset()).snapshot, 0)


@pytest.mark.filterwarnings("ignore:.*trajectories may differ")
def test_the_golden_network_opens_and_trains():
    checkpoint, plain = golden.both_forms(golden.VALUES_FOLDER / "scheduled-network.gz")
    for loaded in (checkpoint, plain):
        before = loaded.net.bias.clone()
        loaded.net(torch.ones(2)).sum().backward()
        loaded.scheduler.optimizer.step()
        assert (loaded.net.bias < before).all()
    checkpoint.scheduler.step()
    for loaded in golden.both_forms(golden.VALUES_FOLDER / "scheduled-step.gz"):
        before, loaded.net.bias.grad = loaded.net.bias.clone(), torch.ones(2)
        loaded.step()
        assert (loaded.net.bias < before).all()


def test_a_compiled_module_keeps_the_hooks_that_were_put_on_it():
    compiled = eager(torch.nn.Linear(2, 1))
    handle = compiled.register_forward_hook(lambda module, given, output: output * 0)
    loaded, handle = reloaded((compiled, handle))
    assert loaded(torch.ones(2)) == 0
    handle.remove()
    assert loaded(torch.ones(2)) == compiled._orig_mod(torch.ones(2)) != 0


class Scheduled(Learner):
    def __init__(self, wrap):
        super().__init__(lambda self: self._loss)
        self.scheduler = torch.optim.lr_scheduler.StepLR(self.optimizer, 1)
        self.descend = wrap(self.optimizer.step)

    def advance(self):
        self.loss(torch.ones(3, 2)).sum().backward()
        self.descend()


@pytest.mark.parametrize("wrap", [eager, lambda step: step])
def test_a_kept_step_of_a_scheduled_optimiser_moves_the_loaded_weights(wrap):
    original = Scheduled(wrap)
    loaded = reloaded(reloaded(original))
    original.advance(), loaded.advance()
    assert torch.equal(loaded.net.weight, original.net.weight)


def test_a_changed_type_or_tensor_among_the_arguments_is_named():
    checkpoints = rlframe.Checkpointer("run")
    checkpoints.save(checkpoints.load_or_create(dict, kind=torch.float32, goal=torch.ones(2)))
    with pytest.warns(UserWarning, match="now, but the run") as caught:
        checkpoints.load_or_create(dict, kind=torch.float64, goal=torch.zeros(2))
    assert len(caught) == 2
