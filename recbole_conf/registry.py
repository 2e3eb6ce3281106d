"""From a model's name to its class, its default settings and their rules."""

import importlib
import re
from dataclasses import dataclass, replace
from functools import cache
from importlib.util import find_spec
from typing import Any, Literal

from recbole_conf import compat
from recbole_conf.config.files import PROPERTIES, read_defaults, recbole_folder
from recbole_conf.config.rules import Rule, like
from recbole_conf.errors import UserError, suggest

OURS = {
    "UAMF": "matrix factorisation with a Gaussian score, by Gaussian BPR",
    "BPRMF": "the same without a variance, by logistic BPR",
    "Biases": "ratings: the global mean and two biases, as a baseline",
    "MF": "ratings: matrix factorisation by squared error",
    "CPMF": "ratings: MF with a precision for each user and item",
    "CBPMF": "ratings: the same, fully Bayesian, by Gibbs sampling",
    "OrdRec": "ratings: a mass on each level, from each user's own thresholds",
    "LBD": "ratings: a mass on each level, from a learned Beta distribution",
    "DGAT": "ratings: graph attention by squared error",
    "PRGAT": "ratings: graph attention with a Gaussian rating",
    "RatingLightGCN": "ratings: LightGCN by squared error",
    "PRLightGCN": "ratings: LightGCN with a Gaussian rating",
    "BPRGAT": "graph attention by logistic BPR",
    "UAGAT": "graph attention by Gaussian BPR",
    "UALightGCN": "LightGCN by Gaussian BPR",
    "ConfGNNRec": "compressed scores and a confidence penalty, on the model named by --backbone",
    "MVIN": "knowledge-aware: the multi-view item network",
    "KGCL": "knowledge-aware: LightGCN with knowledge-guided contrastive learning",
}
_STOCK_GENERAL = (
    "ADMMSLIM AsymKNN BPR CDAE ConvNCF DGCF DiffRec DMF EASE ENMF FISM GCMC ItemKNN LDiffRec LightGCN LINE "
    "MacridVAE MultiDAE MultiVAE NAIS NCEPLRec NCL NeuMF NGCF NNCF Pop RaCT Random RecVAE SGL SimpleX "
    "SLIMElastic SpectralCF"
)
_STOCK_KNOWLEDGE = "CFKG CKE KGAT KGCN KGIN KGNNLS KTUP MCCLK MKR RippleNet"
BACKBONES = ("LightGCN", "KGAT", "MVIN", "KGCL", "NGCF", "UALightGCN", "BPRGAT", "UAGAT")
# Model -> (the module that it imports, the package that provides it).
_NEEDS = {"NCL": ("faiss", "faiss-cpu"), "MCCLK": ("torch_scatter", "torch-scatter")}


@dataclass(frozen=True)
class Entry:
    """A model that can be run. Nothing is imported until `load` or `rules` is called."""

    name: str
    origin: Literal["ours", "stock", "user"]
    source: str | type
    backbone: "Entry | None" = None

    @property
    def missing_package(self) -> str | None:
        if self.origin != "stock" or self.name not in _NEEDS:
            return None
        module, package = _NEEDS[self.name]
        return None if find_spec(module) else package

    def load(self) -> Any:
        compat.patch_libraries()
        if isinstance(self.source, type):
            return self.source
        if self.backbone:
            from recbole_conf.model.conf_gnnrec import wrap

            return wrap(self.backbone.load())
        if self.missing_package:
            raise UserError(f"{self.name} needs another package: pip install {self.missing_package}")
        if self.origin == "stock":
            from recbole_conf.compat.models import MENDED

            if self.name in MENDED:
                return MENDED[self.name]
        return getattr(importlib.import_module(self.source), self.name)

    def defaults(self) -> dict[str, Any]:
        """RecBole's property file, then ours. A user's class inherits those of the models that it extends."""
        if isinstance(self.source, type):
            values: dict[str, Any] = {}
            for base in reversed(self.source.__mro__):
                if base.__name__ in entries() and base.__module__.startswith("recbole"):
                    values |= entries()[base.__name__].defaults()
                values |= vars(base).get("default_settings", {})
            return values
        if self.backbone:
            own = read_defaults(PROPERTIES / "model", self.name)
            return self.backbone.defaults() | own | {"backbone": self.backbone.name}
        stock = read_defaults(recbole_folder() / "properties/model", self.name)
        return (stock if self.origin == "stock" else {}) | read_defaults(PROPERTIES / "model", self.name)

    def rules(self) -> dict[str, Rule]:
        inferred = {key: like(key, value) for key, value in self.defaults().items()}
        if self.origin == "stock":
            return inferred | compat.STOCK_RULES.get(self.name, {})
        declared = getattr(self.load(), "setting_rules", dict)
        return inferred | (self.backbone.rules() if self.backbone else {}) | declared()


@cache
def entries() -> dict[str, Entry]:
    """Every model by name: ours, then those of the installed RecBole."""
    found = {name: Entry(name, "ours", "recbole_conf.model.named") for name in OURS}
    for kind, names in (("general", _STOCK_GENERAL), ("knowledge_aware", _STOCK_KNOWLEDGE)):
        for name in names.split():
            if (recbole_folder() / f"model/{kind}_recommender/{name.lower()}.py").is_file():
                found[name] = Entry(name, "stock", f"recbole.model.{kind}_recommender.{name.lower()}")
    found["ConfGNNRec"] = replace(found["ConfGNNRec"], backbone=found["LightGCN"])
    return found


@cache
def all_model_keys() -> frozenset[str]:
    return frozenset(key for entry in entries().values() for key in entry.defaults())


def find(model: object, backbone: object = None) -> Entry:
    """The entry for a name, whatever its case and hyphens, or for a user's own class."""
    if isinstance(model, type):
        compat.patch_libraries()
        from recbole.model.abstract_recommender import GeneralRecommender, KnowledgeRecommender

        if not issubclass(model, GeneralRecommender | KnowledgeRecommender) or not hasattr(
            model, "input_type"
        ):
            raise UserError(
                f"{model.__name__} must extend GeneralRecommender or KnowledgeRecommender, and set input_type."
            )
        return Entry(model.__name__, "user", model)

    folded = re.sub(r"[-_\s]", "", str(model)).lower()
    for name, entry in entries().items():
        if name.lower() == folded:
            return _with_backbone(entry, backbone) if entry.backbone and backbone is not None else entry
    for path in recbole_folder().glob("model/*_recommender/[a-z]*.py"):
        if path.stem.replace("_", "") == folded:
            kind = path.parent.name.removesuffix("_recommender").replace("_", "-")
            raise UserError(
                f"{model} is one of RecBole's {kind} models, which are not supported. "
                "`recbole-conf models` lists those that are."
            )
    raise UserError(
        f"There is no model '{model}'.{suggest(folded, entries())} `recbole-conf models` lists them all."
    )


def _with_backbone(entry: Entry, name: object) -> Entry:
    backbone = find(str(name))
    if backbone.name not in BACKBONES:
        raise UserError(f"ConfGNNRec cannot wrap {backbone.name}. Its backbones are {', '.join(BACKBONES)}.")
    return replace(entry, backbone=backbone)
