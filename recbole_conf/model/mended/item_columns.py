"""The sequential models that read columns of the item file. Each says which it lacks, and pickles nothing."""

from collections.abc import Sequence

from recbole.model.abstract_recommender import SequentialRecommender
from recbole.model.loss import BPRLoss
from recbole.model.sequential_recommender import fdsa, gru4recf, s3rec, sasrecf
from recbole.utils import FeatureType
from torch import nn

from recbole_conf.backend.config import Config
from recbole_conf.backend.dataset import Dataset
from recbole_conf.core.errors import UserError


def _require_columns(config: Config, dataset: Dataset, key: str, columns: Sequence[str]) -> None:
    for column in columns:
        if dataset.item_feat is None or column not in dataset.item_feat:
            raise UserError(
                f"{config['model']} needs the items' column '{column}', from a file NAME.item beside the data. Load "
                f"it with --load_col.item=[{','.join([dataset.iid_field, *columns])}], or change {key}."
            )
        if dataset.field2type[column] not in (FeatureType.TOKEN, FeatureType.TOKEN_SEQ):
            raise UserError(
                f"{key} must name columns of type token or token_seq, and '{column}' has numbers."
            )


class _OfSelectedFeatures(SequentialRecommender):
    def __init__(self, config: Config, dataset: Dataset) -> None:
        _require_columns(config, dataset, "selected_features", config["selected_features"])
        super().__init__(config, dataset)
        # The features' layer is among the weights already. The stock model also pickles it, with the dataset.
        self.other_parameter_name: list[str] = []


class FDSA(_OfSelectedFeatures, fdsa.FDSA):
    pass


class GRU4RecF(_OfSelectedFeatures, gru4recf.GRU4RecF):
    pass


class SASRecF(_OfSelectedFeatures, sasrecf.SASRecF):
    pass


class S3Rec(s3rec.S3Rec):
    """Starts at its first stage, since the second would load a pickle."""

    def __init__(self, config: Config, dataset: Dataset) -> None:
        _require_columns(config, dataset, "item_attribute", [config["item_attribute"]])
        super().__init__(config.replace(train_stage="pretrain"), dataset)

    def start_finetuning(self) -> None:
        self.train_stage = "finetune"
        self.loss_fct = BPRLoss() if self.loss_type == "BPR" else nn.CrossEntropyLoss()
