"""Pairs rows with columns, in operators that every back end has."""

import torch
from torch import Tensor

ROUNDS = 4


def mutual_best(affinity: Tensor, rounds: int = ROUNDS) -> Tensor:
    """affinity: (B, N, D), over 0 for allowed pairs. Returns 1 for each match: one a row and column."""
    rows, columns = (torch.arange(size, device=affinity.device) for size in affinity.shape[1:])
    matches = torch.zeros_like(affinity)
    for _ in range(rounds):
        mutual = (affinity.argmax(2, keepdim=True) == columns) & (
            affinity.argmax(1, keepdim=True) == rows[:, None]
        )
        found = (mutual & (affinity > 0)).float()
        matches = matches + found
        affinity = affinity * (1 - found.sum(2, keepdim=True)) * (1 - found.sum(1, keepdim=True))
    return matches
