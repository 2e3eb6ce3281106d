"""RecBole's two Softmax-CPR models, which rank without being told the right item, and on a small catalogue."""

from recbole.data.interaction import Interaction
from recbole.model.abstract_recommender import SequentialRecommender
from recbole.model.sequential_recommender import gru4reccpr, sasreccpr
from torch import Tensor

from recbole_conf.config.recbole_config import Config
from recbole_conf.data.dataset import Dataset


class _MendedCPR(SequentialRecommender):
    reranker_CAN_NUM: list[int]

    def __init__(self, config: Config, dataset: Dataset) -> None:
        super().__init__(config, dataset)
        self.reranker_CAN_NUM = [min(count, self.n_items) for count in self.reranker_CAN_NUM]

    def calculate_loss_prob(
        self, interaction: Interaction, only_compute_prob: bool = False
    ) -> tuple[Tensor | None, Tensor]:
        has_no_target = self.POS_ITEM_ID not in interaction
        return super().calculate_loss_prob(interaction, only_compute_prob or has_no_target)


class GRU4RecCPR(_MendedCPR, gru4reccpr.GRU4RecCPR):
    pass


class SASRecCPR(_MendedCPR, sasreccpr.SASRecCPR):
    pass
