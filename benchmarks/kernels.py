"""Each compiled kernel against its torch twin, at ml-1m's sizes."""

import torch

from benchmarks.speed import Bench
from recbole_conf.trainer.gibbs.conditionals import draw_normal
from recbole_conf.trainer.gradient import Trainer
from recbole_conf.trainer.kernels import gibbs


def twins(bench: Bench) -> None:
    compiled, plain = bench.ours("UAMF"), bench.ours("UAMF")
    plain.trainer = Trainer(plain.dataset.config, plain.module)
    bench.race("UAMF's epoch", compiled.epoch, {"torch": plain.epoch})

    n_users, size = compiled.module.n_users, 21
    roots, (linear, noise) = torch.randn(n_users, size, 2 * size), torch.randn(2, n_users, size)
    parts = (roots @ roots.mT)[(slice(None), *torch.tril_indices(size, size))], linear, noise
    arrays = [part.numpy() for part in parts]
    bench.race("Normal draws", lambda: gibbs.draw(*arrays), {"torch": lambda: draw_normal(*parts)})

    backbone = bench.ours("BPRGAT").module.backbone.eval()
    with torch.no_grad():
        users, items = backbone.encode()
        users = users[:1000]
        peers = {"torch": lambda: [backbone.score(block[:, None], items) for block in users.split(8)]}
        bench.race("The GAT's network", lambda: backbone.score_all(users, items), peers)
