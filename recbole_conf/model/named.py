"""The models that users name. Each joins a backbone to a head; `docs/models.md` has the formulas."""

from typing import Any

from torch import Tensor

from recbole_conf.config.checking import Section
from recbole_conf.model.base import NoFactors
from recbole_conf.model.gnn.gat import GATBackbone
from recbole_conf.model.gnn.kgcl import KGCL as KGCL
from recbole_conf.model.gnn.mvin import MVIN as MVIN
from recbole_conf.model.graph import LightGCNBackbone
from recbole_conf.model.pairwise import GaussianHead, ItemBiasBackbone, LogisticHead, PairwiseRecommender
from recbole_conf.model.rating.base import BiasSettings, RatingRecommender, TrainingRatings
from recbole_conf.model.rating.bayesian import CBPMF as CBPMF
from recbole_conf.model.rating.bayesian import CBPMFPlus as CBPMFPlus
from recbole_conf.model.rating.gaussian_heads import GaussianRatingHead, IntervalHead, SquaredErrorHead
from recbole_conf.model.rating.lbd import BetaHead, ShapeBackbone
from recbole_conf.model.rating.ordrec import HistoryBackbone, OrdinalHead


class BPRMF(PairwiseRecommender):
    """Matrix factorisation by logistic BPR: UAMF's baseline without a variance."""

    backbone_class, head_class = ItemBiasBackbone, LogisticHead


class UAMF(PairwiseRecommender):
    """Uncertainty-aware matrix factorisation, by Gaussian BPR (Pires 2026, section 6.3)."""

    backbone_class, head_class = ItemBiasBackbone, GaussianHead


class Biases(RatingRecommender):
    """The global mean and two biases: the baseline that a rating model must beat."""

    backbone_class, head_class = NoFactors, SquaredErrorHead

    @classmethod
    def settings_classes(cls) -> tuple[type[Section], ...]:
        return cls.backbone_class.settings, BiasSettings


class MF(RatingRecommender):
    """The global mean, two biases and a dot product, by squared error."""

    head_class = SquaredErrorHead


class CPMF(RatingRecommender):
    """MF with a precision for each user and item (Wang et al. 2018; Pires 2026, section 4.3)."""

    head_class = GaussianRatingHead


class OrdRec(RatingRecommender):
    """SVD++ under each user's own thresholds (Pires 2026, section 4.2)."""

    backbone_class, head_class = HistoryBackbone, OrdinalHead

    def __init__(self, config: Any, dataset: Any) -> None:
        # A rating on few levels says less, and a fixed prior would drown it.
        if config["factor_prior"] is None:
            config = config.replace(
                factor_prior=min(len(TrainingRatings(config, dataset).scale.values) - 1, 4.0)
            )
        super().__init__(config, dataset)

    def own_confidence(self, distribution: Any) -> Tensor:
        return distribution.masses.amax(dim=-1)


class LBD(RatingRecommender):
    """Learned Beta distributions (Pires 2026, section 4.4)."""

    backbone_class, head_class = ShapeBackbone, BetaHead


class DGAT(RatingRecommender):
    """Graph attention by squared error (Pires 2026, section 6.1)."""

    backbone_class, head_class = GATBackbone, SquaredErrorHead


class PRGAT(RatingRecommender):
    """Graph attention with a Gaussian rating (Pires 2026, section 6.2)."""

    backbone_class, head_class = GATBackbone, IntervalHead


class RatingLightGCN(RatingRecommender):
    """LightGCN by squared error."""

    backbone_class, head_class = LightGCNBackbone, SquaredErrorHead


class PRLightGCN(RatingRecommender):
    """PRGAT's head on LightGCN."""

    backbone_class, head_class = LightGCNBackbone, IntervalHead


class BPRGAT(PairwiseRecommender):
    """Graph attention by logistic BPR: UAGAT's baseline without a variance."""

    backbone_class, head_class = GATBackbone, LogisticHead


class UAGAT(PairwiseRecommender):
    """Graph attention by Gaussian BPR (Pires 2026, section 6.3)."""

    backbone_class, head_class = GATBackbone, GaussianHead


class UALightGCN(PairwiseRecommender):
    """LightGCN by Gaussian BPR."""

    backbone_class, head_class = LightGCNBackbone, GaussianHead
