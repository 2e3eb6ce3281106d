"""The order in which RecBole's loaders visit the rows."""

import torch


def epoch_order(size: int, generator: torch.Generator) -> torch.Tensor:
    """The next epoch's permutation, as torch's `DataLoader` would draw it from `generator`.

    The loader also draws a worker seed and a permutation that it discards. Drawing them too keeps a
    stock model's batches, and so its figures, those of stock RecBole.
    """
    torch.empty((), dtype=torch.int64).random_(generator=generator)
    order = torch.randperm(size, generator=generator)
    torch.randperm(size, generator=generator)
    return order
