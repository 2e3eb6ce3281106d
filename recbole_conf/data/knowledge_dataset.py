"""RecBole's dataset with a knowledge graph, on our reader."""

import logging
from typing import Any

import numpy as np
from recbole.data.dataset import KnowledgeBasedDataset
from recbole.utils import FeatureSource

from recbole_conf.config.errors import UserError
from recbole_conf.data.dataset import Dataset

logger = logging.getLogger(__name__)


class KnowledgeDataset(Dataset, KnowledgeBasedDataset):
    """Keeps the items that are linked to an entity, which then has the item's id."""

    def _load_data(self, token: str, dataset_path: str) -> None:
        paths = [self.location.beside(suffix) for suffix in ("kg", "link")]
        if missing := [str(path) for path in paths if not path.is_file()]:
            raise UserError(
                f"This run needs a knowledge graph, but there is no {' and no '.join(missing)}. "
                "Add the graph, or use a general model such as LightGCN without linked_items_only."
            )
        super()._load_data(token, dataset_path)

    def _id_columns(self, kind: str) -> list[str]:
        triple = [self.head_entity_field, self.relation_field, self.tail_entity_field]
        return {"kg": triple, "link": [self.iid_field, self.entity_field]}.get(kind) or super()._id_columns(
            kind
        )

    def _load_kg(self, token: str, dataset_path: str) -> Any:
        triples = self._load_feat(self.location.beside("kg"), FeatureSource.KG)
        if triples is None or triples.empty:
            raise UserError(f"{self.location.beside('kg')} has no triples to read.")
        return triples

    def _load_link(self, token: str, dataset_path: str) -> tuple[dict[str, str], dict[str, str]]:
        links: Any = self._load_feat(self.location.beside("link"), "link")
        links = links[[self.iid_field, self.entity_field]].drop_duplicates()
        entities = {*self.kg_feat[self.head_entity_field], *self.kg_feat[self.tail_entity_field]}
        links = links[
            links[self.iid_field].isin(self.inter_feat[self.iid_field])
            & links[self.entity_field].isin(entities)
        ]
        # RecBole's numbering goes wrong unless links are one to one.
        single = links.drop_duplicates(self.iid_field).drop_duplicates(self.entity_field)
        if dropped := len(links) - len(single):
            logger.warning("Dropped %d links of an item or an entity that already has one.", dropped)
        return dict(single.to_numpy()), dict(single.to_numpy()[:, ::-1])

    def _remove_benchmark_repeats(self) -> None:
        """RecBole filters nothing in a ready-made split, and then numbers unlinked items wrongly."""
        super()._remove_benchmark_repeats()
        self.feat_name_list = self._build_feat_name_list()
        files = np.repeat(np.arange(len(self.file_size_list)), self.file_size_list)
        self._filter_link()
        self.file_size_list = np.bincount(
            files[self.inter_feat.index], minlength=len(self.file_size_list)
        ).tolist()

    def _filter_link(self) -> None:
        if self.kg_feat.empty:
            raise UserError("No triples are left. Loosen entity_kg_num_interval or relation_kg_num_interval.")
        items, rows = self.inter_feat[self.iid_field].nunique(), len(self.inter_feat)
        super()._filter_link()
        if self.inter_feat.empty:
            raise UserError(
                f"{self.location.beside('link')} links none of the items to an entity of the graph."
            )
        if dropped := items - self.inter_feat[self.iid_field].nunique():
            rows -= len(self.inter_feat)
            logger.warning(
                "Dropped %d items that are not linked to the graph, with their %d rows.", dropped, rows
            )
