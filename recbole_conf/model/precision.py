"""The learned spread of a Gaussian head."""

import torch
from torch import Tensor, nn

from recbole_conf.model.rows import l2_penalty, rows


class Precision(nn.Module):
    """1 / sigma^2 = alpha g_u g_i (Pires 2026, equations 6.2 and 6.7).

    Each factor is learned as a logarithm, so it stays positive, and a penalty draws it towards 1.
    """

    def __init__(self, n_users: int, n_items: int, reg_weight: float) -> None:
        super().__init__()
        self.reg_weight = reg_weight
        self.log_alpha = nn.Parameter(torch.zeros(()))
        self.log_user = nn.Parameter(torch.zeros(n_users))
        self.log_item = nn.Parameter(torch.zeros(n_items))

    def variance(self, users: Tensor, items: Tensor) -> Tensor:
        return torch.exp(-self.log_alpha - rows(self.log_user, users) - rows(self.log_item, items))

    def penalty(self, users: Tensor, items: Tensor) -> Tensor:
        total = l2_penalty(self.log_user, users) + l2_penalty(self.log_item, items)
        return self.reg_weight * total / len(users)
