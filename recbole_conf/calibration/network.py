"""The small network inside a calibrator."""

from __future__ import annotations

from collections.abc import Callable, Mapping

import numpy as np
import torch
from torch import Tensor, nn


class Network(nn.Module):
    """A linear map plus `hidden` tanh units, on standardised features. It runs on the CPU.

    Features are clipped to the range seen in fitting, so it never extrapolates.
    """

    low: Tensor
    high: Tensor
    centre: Tensor
    spread: Tensor
    whitening: Tensor

    def __init__(self, inputs: int, hidden: int, outputs: int) -> None:
        super().__init__()
        generator = torch.Generator().manual_seed(0)
        self.inner = nn.Parameter(torch.randn(inputs, hidden, generator=generator) / inputs**0.5)
        self.inner_bias = nn.Parameter(torch.randn(hidden, generator=generator))
        self.outer = nn.Parameter(torch.zeros(hidden, outputs))
        self.linear = nn.Parameter(torch.zeros(inputs, outputs))
        self.bias = nn.Parameter(torch.zeros(outputs))
        for name in ("low", "high", "centre", "spread"):
            self.register_buffer(name, torch.zeros(inputs, dtype=torch.float64))
        self.register_buffer("whitening", torch.eye(inputs))

    @classmethod
    def from_weights(cls, weights: Mapping[str, Tensor]) -> Network:
        network = cls(len(weights["inner"]), *weights["outer"].shape)
        network.load_state_dict(weights)
        return network

    def forward(self, standardised: Tensor) -> Tensor:
        # tanh(x) = 2 sigmoid(2x) - 1. That form, with the rows last, is the fastest on a CPU.
        hidden = torch.addmm(2 * self.inner_bias[:, None], 2 * self.inner.T, standardised.T).sigmoid_()
        direct = torch.addmm((self.bias - self.outer.sum(0))[:, None], self.linear.T, standardised.T)
        return torch.addmm(direct, 2 * self.outer.T, hidden).T

    def standardise(self, features: np.ndarray) -> Tensor:
        low, high, centre, spread = (
            bound.numpy() for bound in (self.low, self.high, self.centre, self.spread)
        )
        # asinh keeps a heavy-tailed score from swamping the fit.
        scaled = np.arcsinh(((features.clip(low, high) - centre) / spread).astype(np.float32))
        # After a product of numpy's, its threads would spin on the cores that torch needs.
        return torch.from_numpy(scaled) @ self.whitening

    @torch.no_grad()
    def evaluate(self, features: np.ndarray) -> Tensor:
        return self(self.standardise(features)).double()

    def adapt_to(self, features: np.ndarray) -> Tensor:
        """Take the range and the scale of these features, and return them standardised."""
        data = torch.from_numpy(features).double()
        self.low, self.high, self.centre = data.amin(0), data.amax(0), data.mean(0)
        spread = data.std(0, correction=0)
        is_more_than_rounding = spread > 1e-9 + 1e-6 * self.centre.abs()  # of float32
        self.spread = torch.where(is_more_than_rounding, spread, 1.0)
        return self.standardise(features)

    def fit(self, features: np.ndarray, loss: Callable[[Tensor], Tensor], ridge: float, steps: int) -> None:
        """Minimise `loss(outputs)`, a sum over the rows, plus a Gaussian prior on the weights."""
        inputs = self.adapt_to(features)
        # The features are strongly correlated, and the fit converges far sooner without that.
        variances, axes = torch.linalg.eigh(inputs.T @ inputs / len(inputs))
        self.whitening = axes * (variances + 0.01).rsqrt() @ axes.T
        inputs = (self.whitening.T @ inputs.T).T  # stored with the rows last, for `forward`
        optimiser = torch.optim.LBFGS(
            self.parameters(), max_iter=steps, history_size=20, line_search_fn="strong_wolfe"
        )

        def objective() -> Tensor:
            optimiser.zero_grad()
            prior = sum(weights.square().sum() for weights in (self.inner, self.outer, self.linear))
            value = (loss(self(inputs)) + ridge * prior + 1e-2 * self.bias.square().sum()) / len(inputs)
            value.backward()
            return value

        with torch.enable_grad():
            optimiser.step(objective)
