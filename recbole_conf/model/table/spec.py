"""What the table knows of one model, with rough figures in bytes for the largest arrays of each kind."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, Literal, Protocol, runtime_checkable

from pydantic import Field, create_model

from recbole_conf.config import patches
from recbole_conf.config.checking import Section
from recbole_conf.config.errors import UserError
from recbole_conf.config.files import PROPERTIES, read_defaults, recbole_folder
from recbole_conf.config.sections import GENERAL_KEYS
from recbole_conf.config.types import type_like

if TYPE_CHECKING:
    from torch import Tensor

    from recbole_conf.config.recbole_config import Config


# Stock settings that make a model unpickle a file, each with the only value that is accepted.
UNPICKLING = {
    "pre_model_path": "",
    "pretrain_path": None,
    "mf_pretrain_path": None,
    "mlp_pretrain_path": None,
    "use_pretrain": False,
    "train_method": "no_pretrain",
    "n_cate": 1,
}


@dataclass(frozen=True)
class Workload:
    users: int
    items: int
    longest_history: int
    settings: Mapping[str, Any]

    @property
    def embedding_size(self) -> int:
        size = self.settings.get("embedding_size")
        return size if isinstance(size, int) else 0


def embeddings(work: Workload) -> int:
    copies = 6  # the weights, their gradient, two moments, the average and the best
    return (work.users + work.items) * work.embedding_size * 4 * copies


def items_squared(bytes_each: int) -> Callable[[Workload], int]:
    return lambda work: bytes_each * work.items**2


def item_weights(work: Workload) -> int:
    """DAN's, which are dense up to a limit."""
    settings = work.settings
    if work.items <= settings["dense_items"] + 1:
        return 8 * work.items**2
    block = min(settings["block_items"], work.items)
    return 8 * block**2 + 24 * work.items * min(settings["neighbours"], block)


def singular_vectors(work: Workload) -> int:
    return 20 * (work.users + work.items) * min(work.settings["rank"] or 512, work.items)


def users_by_items(work: Workload) -> int:
    return 24 * work.users * work.items


def padded_histories(work: Workload) -> int:
    return embeddings(work) + 20 * work.users * work.longest_history


def posterior_draws(work: Workload) -> int:
    settings, size = work.settings, work.embedding_size
    draws = int(settings["epochs"] * (1 - settings["burn_in"]) / settings["thinning"]) + 1
    return (work.users + work.items) * draws * (size + 3) * 8 + max(work.users, work.items) * size**2 * 6


def draws_and_features(work: Workload) -> int:
    vectors = min(work.settings["singular_vectors"], work.users, work.items)
    return posterior_draws(work) * 3 // 4 + (work.users + work.items) * vectors * 16  # half-precision draws


@runtime_checkable
class GivesSigma(Protocol):
    def score_sigma(self, users: Tensor, items: Tensor) -> Tensor | None: ...


@runtime_checkable
class GivesConfidence(Protocol):
    def raw_confidence(self, users: Tensor, items: Tensor, scores: Tensor) -> Tensor: ...


@dataclass(frozen=True)
class Abilities:
    """Attributes:
    predicts_ratings: It is a `RatingModel`.
    needs_graph: It reads a knowledge graph.
    gives_sigma: It has `score_sigma(users, items)`.
    gives_confidence: It has `raw_confidence(users, items, scores)`.
    compresses: It has `uncompressed_confidence(users, items, scores)`.
    scores_agree: `predict` and `full_sort_predict` give the same scores, in new tensors.
    is_fitted_when_built: Its constructor does all the work, as EASE's does.
    is_backbone: ConfGNNRec can wrap it.
    draws_to_score: Scoring may use the process's random generators.
    scores_histories: It scores a history as it is, whoever's that is.
    folds_in: `fold_in_scorer` can score a history with it, by fitting a user to the fixed items. A sequential
        model is given the history without its user's id. Either way, histories have calibrators of their own.
    is_sequential: It reads a history in its order, to predict the next item.
    has_members: It is an `Ensemble` of other models.
    learns_from_outcomes: Its scorer has a reranker, which needs rows that the model has not seen.
    """

    predicts_ratings: bool = False
    needs_graph: bool = False
    gives_sigma: bool = False
    gives_confidence: bool = False
    compresses: bool = False
    scores_agree: bool = False
    is_fitted_when_built: bool = False
    is_backbone: bool = False
    draws_to_score: bool = False
    scores_histories: bool = False
    folds_in: bool = False
    is_sequential: bool = False
    has_members: bool = False
    learns_from_outcomes: bool = False

    @property
    def takes_histories(self) -> bool:
        return self.scores_histories or self.folds_in

    def with_methods_of(self, model: object) -> Abilities:
        return replace(
            self,
            gives_sigma=isinstance(model, GivesSigma),
            gives_confidence=isinstance(model, GivesConfidence),
        )


@dataclass(frozen=True)
class ModelSpec:
    """Classes are given as `module:name`, and imported only when they are needed.

    Attributes:
        source: The model's class.
        about: Its line in `recbole-conf models`.
        declares_settings: Whether the class gives its settings' types, in `settings_classes()`.
        setting_types: The types of other settings. The rest follow from their default values.
        trainer: Its trainer, within `recbole_conf.trainer`.
        batches: What it trains on, within `recbole_conf.trainer.batches` unless it names another module of `trainer`.
        faster_trainer: A faster trainer for exactly this class, where the settings suit it.
        memory: The bytes of its largest arrays.
        requires: A module that it imports, and the package that provides it.
        backbone: The model that it wraps.
        inherited: For a user's class, the defaults that it has from its base classes.
    """

    name: str
    source: str | type
    origin: Literal["ours", "stock", "user"]
    about: str = "one of RecBole's models"
    declares_settings: bool = False
    setting_types: Mapping[str, object] = field(default_factory=dict)
    trainer: str = "gradient:Trainer"
    batches: str = "sampled_batches"
    faster_trainer: str | None = None
    memory: Callable[[Workload], int] = embeddings
    abilities: Abilities = field(default_factory=Abilities)
    requires: tuple[str, str] | None = None
    backbone: ModelSpec | None = None
    inherited: Mapping[str, object] = field(default_factory=dict)

    def can(self, **abilities: bool) -> ModelSpec:
        return replace(self, abilities=replace(self.abilities, **abilities))

    @property
    def missing_package(self) -> str | None:
        return self.requires[1] if self.requires and not find_spec(self.requires[0]) else None

    def load(self) -> Any:
        """The model's class."""
        if self.missing_package:
            raise UserError(f"{self.name} needs another package: pip install {self.missing_package}")
        found = imported(self.source)
        return found(self.backbone.load()) if self.backbone else found

    def load_trainer(self, config: Config) -> Any:
        if self.faster_trainer:
            faster = imported(f"recbole_conf.trainer.{self.faster_trainer}")
            if faster.suits(config):
                return faster
        return imported(f"recbole_conf.trainer.{self.trainer}")

    def load_batches(self) -> Any:
        """What makes its batches from `(config, dataset, model)`."""
        return imported(
            f"recbole_conf.trainer.{self.batches if ':' in self.batches else f'batches:{self.batches}'}"
        )

    def defaults(self) -> dict[str, Any]:
        """RecBole's property file for a stock model, then ours."""
        if self.origin == "user":
            return dict(self.inherited)
        own = read_defaults(PROPERTIES / "model", self.name)
        if self.backbone:
            return self.backbone.defaults() | own | {"backbone": self.backbone.name}
        of_family = read_defaults(PROPERTIES, "sequential") if self.abilities.is_sequential else {}
        of_stock = (
            read_defaults(recbole_folder() / "properties/model", self.name) if self.origin == "stock" else {}
        )
        if of_family and self.origin == "stock":
            of_stock = {"transform": None} | of_stock
        return of_family | of_stock | own

    def section(self, examples: Mapping[str, object], untyped: Collection[str] = ()) -> type[Section]:
        """The type of the settings that it alone has.

        Args:
            examples: Values from which to tell the types of the keys that nothing declares.
            untyped: Keys that take any value.
        """
        declared = self.load().settings_classes() if self.declares_settings else ()
        taken = {*GENERAL_KEYS, *(key for section in declared for key in section.model_fields)}
        types = {key: self.setting_types.get(key) or type_like(key, value) for key, value in examples.items()}
        types |= dict.fromkeys([*sorted(untyped), *(UNPICKLING.keys() & examples.keys())], object)
        # Under an alias, a key cannot collide with a name of pydantic's own.
        fields: dict[str, Any] = {
            f"key_{key}": (kind, Field(alias=key)) for key, kind in types.items() if key not in taken
        }
        bases = tuple(section for section in declared if section is not Section)
        section = create_model(f"{self.name}Settings", __base__=bases or Section, **fields)
        section.model_rebuild(
            force=True
        )  # pydantic 2.11 cannot send one that is yet to be built to a cluster
        return section


def imported(source: str | type) -> Any:
    patches.patch_libraries()
    with patches.anomaly_detection_kept():
        return resolve_name(source) if isinstance(source, str) else source
