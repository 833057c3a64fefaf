"""Training's faster forms against the plain ones."""

import torch
from torch import nn
from torch.testing import assert_close

from tubelet.models.fast.trunk import Trunk, pyramid_levels
from tubelet.models.pooling import BilinearPool
from tubelet.training import optimiser
from tubelet.training.cpu_pooling import CpuPool
from tubelet.training.folding import folded


def test_the_cpu_pool_gives_the_references_values_and_gradients():
    torch.manual_seed(0)
    levels = pyramid_levels(64, 128)
    reference = BilinearPool(levels, 5, 1.5)
    features = torch.randn(2, sum(h * w for h, w, _ in levels), 8, requires_grad=True)
    low = torch.rand(2, 9, 2, 2) * 160 - 40
    boxes, level = torch.cat([low, low + torch.rand_like(low) * 70], -1), torch.randint(6, (2, 9))
    boxes[0, 0, 0, 0] = torch.nan
    (ours,), (theirs,) = (pool(features, boxes, level) for pool in (CpuPool(reference), reference))
    assert_close(ours, theirs, atol=1e-4, rtol=0)
    weights = torch.randn_like(ours)
    assert_close(
        *(torch.autograd.grad(each, features, weights) for each in (ours, theirs)), atol=1e-4, rtol=0
    )


def test_the_folded_trunk_is_the_trunk_as_it_is_deployed():
    torch.manual_seed(0)
    trunk, pixels = Trunk((4, 4, 4, 4, 4, 4), 4), torch.randn(2, 3, 64, 128)
    twin = folded(trunk)
    trunk(3 * pixels + 1)  # the twin must see the statistics that this leaves
    (ours,), (theirs,) = twin(pixels), trunk.eval()(pixels)
    assert_close(ours, theirs)
    gradients = (torch.autograd.grad(each.square().mean(), [*trunk.parameters()]) for each in (ours, theirs))
    assert_close(*gradients)


def test_muon_steps_as_pytorchs_does():
    torch.manual_seed(0)
    ours, theirs = nn.Linear(16, 40, bias=True), torch.zeros(40, 16)
    nn.init.zeros_(ours.weight)
    stepper = optimiser.Optimiser(ours)
    reference = torch.optim.Muon(
        [theirs], 0.1, optimiser.WEIGHT_DECAY, optimiser.MOMENTUM, adjust_lr_fn="match_rms_adamw"
    )
    for _ in range(3):
        theirs.grad = 0.1 * torch.randn(40, 16)
        ours.weight.grad = theirs.grad.clone()
        stepper.step(0.1)
        reference.step()
    assert (ours.weight - theirs).norm() < 0.03 * theirs.norm()
