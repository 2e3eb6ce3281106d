"""The table of models. A row is a family, a name, and whatever differs from that family."""

from dataclasses import replace
from typing import Annotated, Any, Literal

from pydantic import Field

from recbole_conf.config.files import recbole_folder
from recbole_conf.config.types import (
    ANY_CASE,
    Choice,
    Count,
    ListOf,
    Maybe,
    Positive,
    Several,
    Share,
    Text,
    Weight,
    Whole,
)
from recbole_conf.model.table import spec
from recbole_conf.model.table.spec import Abilities, ModelSpec

# A family's source is its base class, so a user's own subclass of that belongs to it too.
GENERAL = ModelSpec("general", "recbole.model.abstract_recommender:GeneralRecommender", "stock")
KNOWLEDGE = ModelSpec(
    "knowledge_aware",
    "recbole.model.abstract_recommender:KnowledgeRecommender",
    "stock",
    trainer="schedules:KnowledgeTrainer",
    abilities=Abilities(needs_graph=True),
)
PAIRWISE = ModelSpec(
    "pairwise",
    "recbole_conf.model.pairwise:PairwiseRecommender",
    "ours",
    batches="pairwise_batches",
    declares_settings=True,
    abilities=Abilities(gives_sigma=True, gives_confidence=True),
)
RATING = ModelSpec(
    "rating",
    "recbole_conf.model.rating.base:RatingModel",
    "ours",
    batches="rating_batches",
    declares_settings=True,
    abilities=Abilities(predicts_ratings=True, gives_sigma=True, gives_confidence=True),
)
SEQUENTIAL = ModelSpec(
    "sequential",
    "recbole.model.abstract_recommender:SequentialRecommender",
    "stock",
    batches="sequence_batches:prefix_batches",
    abilities=Abilities(is_sequential=True, scores_histories=True),
)
FAMILIES = (GENERAL, KNOWLEDGE, PAIRWISE, RATING, SEQUENTIAL)

ENSEMBLE = GENERAL.can(has_members=True)
_AUTOENCODER = replace(GENERAL, batches="user_batches", memory=spec.padded_histories)
_WITH_HISTORIES = replace(GENERAL, memory=spec.padded_histories)
_CLOSED_FORM = GENERAL.can(is_fitted_when_built=True)
_OF_HISTORIES = replace(GENERAL, trainer="gradient:ClosedFormTrainer").can(scores_histories=True)


def _choice(*options: str) -> object:
    return Annotated[Literal[options], ANY_CASE]


def _ours(family: ModelSpec, name: str, about: str, module: str = "named", **changes: Any) -> ModelSpec:
    source = f"recbole_conf.model.{module}:{name}"
    row = replace(family, name=name, source=source, origin="ours", about=about, declares_settings=True)
    return replace(row, **changes).can(scores_agree=True)


def _stock(family: ModelSpec, name: str, mended_in: str | None = None, **changes: Any) -> ModelSpec:
    module = f"recbole_conf.model.mended.{mended_in}" if mended_in else _stock_module(family, name)
    return replace(family, name=name, source=f"{module}:{name}", **changes)


def _stock_module(family: ModelSpec, name: str) -> str:
    kind = "knowledge_aware" if family.abilities.needs_graph else "general"
    kind = "sequential" if family.abilities.is_sequential else kind
    return f"recbole.model.{kind}_recommender.{name.lower()}"


def _sequential(
    name: str,
    mended_in: str | None = None,
    losses: tuple[str, ...] = ("CE", "BPR"),
    reads_user: bool = False,
    **types: object,
) -> ModelSpec:
    """One that reads the user's id cannot score a history that comes without one."""
    types = SEQUENTIAL_TYPES | {"loss_type": _choice(*losses)} | types
    return _stock(SEQUENTIAL, name, mended_in, setting_types=types).can(scores_histories=not reads_user)


def confident(backbone: ModelSpec) -> ModelSpec:
    """ConfGNNRec, which trains as its backbone does."""
    about = "compressed scores and a confidence penalty, on the model named by --backbone"
    source = "recbole_conf.model.gnn.conf_gnnrec:wrap"
    row = replace(backbone, name="ConfGNNRec", source=source, origin="ours", about=about, backbone=backbone)
    return replace(row, declares_settings=True).can(
        gives_confidence=True, compresses=True, is_backbone=False, folds_in=False
    )


_LIGHTGCN = _stock(GENERAL, "LightGCN", "graph_models", faster_trainer="gradient:FusingTrainer").can(
    is_backbone=True, folds_in=True
)
_AGGREGATORS = {"aggregator": _choice("sum", "neighbor", "concat")}
_Transform = Literal["mask_itemseq", "inverse_itemseq", "crop_itemseq", "reorder_itemseq"]
SEQUENTIAL_TYPES: dict[str, object] = {
    "transform": Maybe[Choice[_Transform]],  # type: ignore[misc]
    "hidden_act": _choice("gelu", "relu", "swish", "tanh", "sigmoid"),
    "pooling_mode": _choice("mean", "max", "sum"),
    "selected_features": Several[Text],
}
_TWO_WEIGHTS = Annotated[ListOf[Weight], Field(min_length=2, max_length=2)]
_POOLING = _choice("max", "average")
# Stock's defaults are whole numbers or empty, and say nothing of what else these may be.
_OF_CPR: dict[str, Any] = {
    **dict.fromkeys(("n_facet_window", "n_facet_MLP"), Annotated[int, Field(le=0)]),
    **dict.fromkeys(
        ("n_facet_context", "n_facet_reranker", "n_facet_emb", "context_norm", "use_proj_bias"), Whole
    ),
    "reranker_CAN_NUM": Annotated[Text, Field(pattern=r"^\d+(,\d+)*$")],
    "weight_mode": _choice("", "dynamic", "static", "max_logits"),
}
_COMPILED = "compiled:CompiledTrainer"
_ROWS = (
    _ours(
        ENSEMBLE,
        "Stack",
        "the default: ranks by the chance of a hit, learned from several models",
        "stack.stack",
    ).can(learns_from_outcomes=True),
    _ours(
        _OF_HISTORIES,
        "DAN",
        "a closed form like EASE's, and more accurate",
        "history.dan",
        memory=spec.item_weights,
    ),
    _ours(
        _OF_HISTORIES,
        "ChebyCF",
        "a closed-form graph filter, for sparse data",
        "history.chebycf",
        memory=spec.singular_vectors,
    ),
    _ours(_OF_HISTORIES, "SimilarUsers", "what users with a like history took", "history.simple"),
    _ours(_OF_HISTORIES, "RecentPop", "what is popular of late, as a baseline", "history.simple"),
    _ours(_OF_HISTORIES, "MostBought", "what the user takes most often, as a baseline", "history.simple"),
    _ours(
        PAIRWISE,
        "UAMF",
        "matrix factorisation with a Gaussian score, by Gaussian BPR",
        faster_trainer=_COMPILED,
    ).can(folds_in=True),
    _ours(PAIRWISE, "BPRMF", "the same without a variance, by logistic BPR", faster_trainer=_COMPILED).can(
        folds_in=True
    ),
    _ours(RATING, "Biases", "ratings: the global mean and two biases, as a baseline").can(folds_in=True),
    _ours(RATING, "MF", "ratings: matrix factorisation by squared error").can(folds_in=True),
    _ours(RATING, "CPMF", "ratings: MF with a precision for each user and item").can(folds_in=True),
    _ours(
        RATING,
        "CBPMF",
        "ratings: the same, fully Bayesian, by Gibbs sampling",
        trainer="gibbs.sampler:GibbsTrainer",
        memory=spec.posterior_draws,
    ).can(folds_in=True),
    _ours(
        RATING,
        "CBPMFPlus",
        "ratings: CBPMF with a prior from who rated what, and an ordered probit",
        trainer="gibbs.sampler:GibbsPlusTrainer",
        memory=spec.draws_and_features,
    ).can(folds_in=True),
    _ours(
        RATING,
        "OrdRec",
        "ratings: a mass on each level, from each user's own thresholds",
        trainer="schedules:OrdRecTrainer",
    ),
    _ours(RATING, "LBD", "ratings: a mass on each level, from a learned Beta distribution"),
    _ours(RATING, "DGAT", "ratings: graph attention by squared error"),
    _ours(RATING, "PRGAT", "ratings: graph attention with a Gaussian rating"),
    _ours(RATING, "RatingLightGCN", "ratings: LightGCN by squared error").can(folds_in=True),
    _ours(RATING, "PRLightGCN", "ratings: LightGCN with a Gaussian rating").can(folds_in=True),
    _ours(PAIRWISE, "BPRGAT", "graph attention by logistic BPR").can(is_backbone=True),
    _ours(PAIRWISE, "UAGAT", "graph attention by Gaussian BPR").can(is_backbone=True),
    _ours(PAIRWISE, "UALightGCN", "LightGCN by Gaussian BPR").can(is_backbone=True, folds_in=True),
    _ours(
        SEQUENTIAL,
        "SASRecPlus",
        "sequential: self-attention, trained at every position",
        "sequential.sasrec_plus",
        batches="sequence_batches:WindowBatches",
    ),
    confident(_LIGHTGCN),
    _ours(KNOWLEDGE, "MVIN", "knowledge-aware: the multi-view item network", trainer=GENERAL.trainer).can(
        is_backbone=True
    ),
    _ours(
        KNOWLEDGE,
        "KGCL",
        "knowledge-aware: LightGCN with knowledge-guided contrastive learning",
        trainer="schedules:KGCLTrainer",
    ).can(is_backbone=True),
    _stock(_CLOSED_FORM, "ADMMSLIM", memory=spec.items_squared(48)).can(draws_to_score=True),
    _stock(
        _CLOSED_FORM,
        "AsymKNN",
        memory=spec.users_by_items,
        setting_types={"q": Count, "alpha": Share, "beta": Share, "knn_method": _choice("item", "user")},
    ),
    _stock(GENERAL, "BPR").can(folds_in=True),
    _stock(
        _AUTOENCODER,
        "CDAE",
        setting_types={
            "loss_type": _choice("BCE", "MSE"),
            "hid_activation": _choice("sigmoid", "relu", "tanh"),
            "out_activation": _choice("sigmoid", "relu"),
        },
    ),
    _stock(GENERAL, "ConvNCF"),
    _stock(GENERAL, "DGCF", "general"),
    _stock(_AUTOENCODER, "DiffRec").can(draws_to_score=True),
    _stock(_WITH_HISTORIES, "DMF", setting_types={"inter_matrix_type": _choice("01", "rating")}),
    _stock(
        _CLOSED_FORM,
        "EASE",
        "general",
        memory=spec.items_squared(16),
        setting_types={"reg_weight": Positive},
    ).can(folds_in=True),
    _stock(_AUTOENCODER, "ENMF"),
    _stock(_WITH_HISTORIES, "FISM"),
    _stock(GENERAL, "GCMC", "graph_models", setting_types={"accum": _choice("stack", "sum")}),
    _stock(_CLOSED_FORM, "ItemKNN"),
    _stock(_AUTOENCODER, "LDiffRec").can(draws_to_score=True),
    _LIGHTGCN,
    _stock(GENERAL, "LINE", setting_types={"order": Annotated[Count, Field(le=2)]}),
    _stock(_AUTOENCODER, "MacridVAE").can(draws_to_score=True),
    _stock(_AUTOENCODER, "MultiDAE"),
    _stock(_AUTOENCODER, "MultiVAE"),
    _stock(_WITH_HISTORIES, "NAIS", setting_types={"algorithm": _choice("prod", "concat")}),
    _stock(GENERAL, "NCEPLRec"),
    _stock(GENERAL, "NCL", "graph_models", trainer="schedules:NCLTrainer", requires=("faiss", "faiss-cpu")),
    _stock(GENERAL, "NeuMF"),
    _stock(GENERAL, "NGCF", "graph_models").can(is_backbone=True),
    _stock(GENERAL, "NNCF", setting_types={"neigh_info_method": _choice("random", "knn", "louvain")}),
    _stock(_CLOSED_FORM, "Pop", "general"),
    _stock(
        _AUTOENCODER,
        "RaCT",
        "general",
        trainer="schedules:RaCTTrainer",
        setting_types={"train_stage": _choice("actor_pretrain", "critic_pretrain", "finetune")},
    ),
    _stock(_CLOSED_FORM, "Random").can(draws_to_score=True),
    _stock(_AUTOENCODER, "RecVAE", trainer="schedules:RecVAETrainer"),
    _stock(GENERAL, "SGL", "graph_models", setting_types={"type": _choice("ED", "ND", "RW")}),
    _stock(
        _WITH_HISTORIES,
        "SimpleX",
        setting_types={"aggregator": _choice("mean", "user_attention", "self_attention")},
    ),
    _stock(_CLOSED_FORM, "SLIMElastic", "general").can(folds_in=True),
    _stock(GENERAL, "SpectralCF", "graph_models"),
    _stock(KNOWLEDGE, "CFKG"),
    _stock(KNOWLEDGE, "CKE", setting_types={"reg_weights": _TWO_WEIGHTS}),
    _stock(
        KNOWLEDGE,
        "KGAT",
        "knowledge",
        trainer="schedules:KGATTrainer",
        setting_types={"aggregator_type": _choice("gcn", "graphsage", "bi")},
    ).can(is_backbone=True),
    _stock(KNOWLEDGE, "KGCN", setting_types=_AGGREGATORS),
    _stock(KNOWLEDGE, "KGIN", "knowledge", setting_types={"ind": _choice("cosine", "distance", "mi")}),
    _stock(KNOWLEDGE, "KGNNLS", setting_types=_AGGREGATORS),
    _stock(KNOWLEDGE, "KTUP").can(draws_to_score=True),
    _stock(KNOWLEDGE, "MCCLK", requires=("torch_scatter", "torch-scatter")),
    _stock(KNOWLEDGE, "MKR", trainer="schedules:MKRTrainer"),
    _stock(KNOWLEDGE, "RippleNet"),
    _sequential(
        "BERT4Rec", "sequence_models", transform=_choice("mask_itemseq"), mask_ratio=Share, ft_ratio=Share
    ),
    _sequential("Caser", reads_user=True),
    _sequential("CORE", "sequence_models", ("CE",), dnn_type=_choice("trm", "ave")),
    _sequential(
        "DIEN", "sequence_models", reads_user=True, gru_type=_choice("GRU", "AIGRU", "AGRU", "AUGRU")
    ),
    _sequential("DIN", "sequence_models"),
    _sequential("FDSA", "sequence_models"),
    _sequential(
        "FEARec",
        "sequence_models",
        n_layers=Annotated[Count, Field(ge=2)],
        global_ratio=Share,
        spatial_ratio=Share,
        contrast=Maybe[Choice[Literal["us", "un", "su", "us_x"]]],  # type: ignore[misc]
        tau=Positive,
        sim=_choice("dot", "cos"),
    ),
    _sequential("FOSSIL", reads_user=True),
    _sequential("FPMC", losses=("BPR",), reads_user=True),
    _sequential("GCSAN"),
    _sequential("GRU4Rec"),
    _sequential("GRU4RecCPR", "cpr", ("CE",), **_OF_CPR),
    _sequential("GRU4RecF", "sequence_models"),
    _sequential("GRU4RecKG", "sequence_models").can(needs_graph=True),
    _sequential("HGN", reads_user=True, reg_weight=_TWO_WEIGHTS, pooling_type=_POOLING),
    _sequential("HRM", reads_user=True, pooling_type_layer_1=_POOLING, pooling_type_layer_2=_POOLING),
    _sequential("KSR", "sequence_models").can(needs_graph=True),
    _sequential("LightSANs"),
    _sequential("NARM"),
    _sequential("NextItNet"),
    _sequential("NPE", reads_user=True),
    _sequential("RepeatNet", losses=("CE",)),
    replace(
        _sequential("S3Rec", "sequence_models", train_stage=_choice("finetune"), pretrain_epochs=Whole),
        trainer="schedules:S3RecTrainer",
    ),
    _sequential("SASRec"),
    _sequential("SASRecCPR", "cpr", ("CE",), **_OF_CPR),
    _sequential("SASRecF", "sequence_models"),
    _sequential(
        "SHAN",
        "sequence_models",
        reads_user=True,
        transform=_choice("inverse_itemseq"),
        reg_weight=_TWO_WEIGHTS,
    ),
    _sequential("SINE", losses=("CE", "BPR", "NLL")),
    _sequential("SRGNN"),
    _sequential("STAMP"),
    _sequential("TransRec", reads_user=True),
)
# It stands in for a model that was fitted elsewhere, so it is in no list of models.
GIVEN = replace(
    _CLOSED_FORM,
    name="GivenScores",
    source="recbole_conf.model.given_scores:GivenScores",
    origin="ours",
    about="scores that were made elsewhere",
)


def _is_installed(row: ModelSpec) -> bool:
    """Not every release of RecBole has every model."""
    path = recbole_folder().parent / (_stock_module(row, row.name).replace(".", "/") + ".py")
    return row.origin != "stock" or path.is_file()


MODELS = {row.name: row for row in _ROWS if _is_installed(row)}
