"""The models that users name. Each joins a backbone to a head; `docs/models.md` has the formulas."""

from recbole_conf.model.pairwise import GaussianHead, LogisticHead, PairwiseRecommender


class BPRMF(PairwiseRecommender):
    """Matrix factorisation by logistic BPR: UAMF's baseline without a variance."""

    head_class = LogisticHead


class UAMF(PairwiseRecommender):
    """Uncertainty-aware matrix factorisation, by Gaussian BPR (Pires 2026, section 6.3)."""

    head_class = GaussianHead
