"""The backbone of BPRMF and UAMF: a dot product, and a bias for each item if the settings ask for it."""

from typing import Any

from torch import Tensor, nn
from torch.nn.functional import pad

from recbole_conf.model.base import Backbone, BackboneSettings


class ItemBiasSettings(BackboneSettings):
    item_bias: bool


class ItemBiasBackbone(Backbone):
    """s = p_u . q_i + b_i. A user's bias would cancel in a pairwise loss, so there is none.

    The bias is the last column of `item_embedding` [items, d + 1], and has the vectors' penalty.
    """

    settings = ItemBiasSettings

    def __init__(self, config: Any, dataset: Any) -> None:
        super().__init__(config, dataset)
        self.has_bias: bool = config["item_bias"]
        if self.has_bias:
            self.item_embedding = nn.Parameter(pad(self.item_embedding.detach(), (0, 1)))

    def user_side(self, users: Tensor) -> Tensor:
        return pad(users, (0, 1), value=1) if self.has_bias else users
