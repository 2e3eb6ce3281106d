"""Training a stack's members."""

import logging
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from recbole_conf.assembly import build_model, build_recommender
from recbole_conf.backend.dataset import Dataset
from recbole_conf.cluster.workers import HERE, Workers
from recbole_conf.configure import Setup
from recbole_conf.core.errors import UserError
from recbole_conf.core.events import Events
from recbole_conf.core.protocols import Event
from recbole_conf.evaluation.calibrate import Calibration, can_spare
from recbole_conf.evaluation.evaluate import valid_score
from recbole_conf.evaluation.stack_samples import fit_combiner, stack_sample, unflattered
from recbole_conf.fitting.training import Training, stops_early
from recbole_conf.recommender.calibrated import CalibratedRecommender
from recbole_conf.splitting.folds import Fold
from recbole_conf.stack_members import member_setups
from recbole_conf.store.checkpoint import Checkpoint

logger = logging.getLogger(__name__)

Record = dict[str, Any]
MemberFit = Callable[[int, Training, Checkpoint | None], Record]  # is given the member's number first


class StackTraining:
    """Has the methods of `Training`. The networks that join the members are fitted with the calibrators."""

    def __init__(self, setup: Setup, dataset: Dataset, history: Events, workers: Workers = HERE) -> None:
        self.setup, self.dataset, self.history, self.workers = setup, dataset, history, workers
        self.model = build_model(setup, dataset, history)
        self.earlier_members: list[Any] = []

    def fit_until_no_gain(self, fold: Fold, checkpoint: Checkpoint | None = None) -> Record:
        if not len(fold.relevant):
            raise UserError(
                "Stack learns from validation rows, and there are none. Hold some out, or use --model=DAN."
            )
        return self._fit(lambda _, member, saved: member.fit_until_no_gain(fold, saved), checkpoint)

    def find_epochs(self, fold: Fold, checkpoint: Checkpoint | None = None) -> Record:
        """Only the members that stop early are fitted for this."""

        def find(_: int, member: Training, saved: Checkpoint | None) -> Record:
            return (
                member.fit_until_no_gain(fold, saved) if stops_early(member.setup) else {"best_epoch": None}
            )

        return self._fit(find, checkpoint)

    def fit_like(self, earlier: Mapping[str, Any] | None, checkpoint: Checkpoint | None = None) -> Record:
        return self._fit(
            lambda n, member, saved: member.fit_like(earlier and earlier["members"][n], saved), checkpoint
        )

    def start_from(self, earlier: Any) -> None:
        self.earlier_members = list(earlier.members)

    def recommender(self, event: Event, of_histories: bool = False) -> CalibratedRecommender:
        return build_recommender(self.setup, self.model, self.dataset, self.history, event, of_histories)

    def valid_score(self, fold: Fold) -> float | None:
        recommender, spares, settings = self.recommender(fold.event), can_spare([fold]), self.setup.settings
        combiner = fit_combiner([stack_sample(recommender, fold, spares)], settings.run.seed)
        recommender = Calibration(combiner=combiner).applied_to(recommender)
        return valid_score(unflattered(recommender, fold, spares), fold, settings)

    def _fit(self, fit: MemberFit, checkpoint: Checkpoint | None) -> Record:
        records: list[Record] = []
        members = member_setups(self.setup)
        twins = [
            next((n for n in range(number) if _learn_alike(members[n], setup)), None)
            for number, setup in enumerate(members)
        ]
        start = partial(_member_training, members, self.dataset, self.history, self.earlier_members)
        fitted = self.workers.map(
            partial(_fitted_member, start, fit, checkpoint if self.workers.are_here else None),
            [number for number, twin in enumerate(twins) if twin is None],
        )
        for number, (setup, twin) in enumerate(zip(members, twins, strict=True)):
            logger.info("Member %d of %d: %s.", number + 1, len(members), setup.spec.name)
            if twin is None:
                model, record = next(fitted)
            else:
                model, record = start(number).model, records[twin]
                model.load_other_parameter(_learned(self.model.members[twin]))
            records.append({"model": setup.spec.name} | record)
            self.model.members.append(model)
        return {"epochs": 1, "best_epoch": 1, "history": [], "members": records}


def _member_training(
    members: Sequence[Setup], dataset: Dataset, history: Events, earlier_models: Sequence[Any], number: int
) -> Training:
    member = Training(members[number], dataset.configured(members[number].config()), history)
    if earlier_models:
        member.start_from(earlier_models[number])
    return member


def _fitted_member(
    start: Callable[[int], Training], fit: MemberFit, checkpoint: Checkpoint | None, number: int
) -> tuple[Any, Record]:
    member = start(number)
    record = fit(number, member, checkpoint and checkpoint.of_part(f"member-{number + 1}"))
    return member.model, record


def _learn_alike(first: Setup, second: Setup) -> bool:
    """Whether two models of histories differ only in how they weigh the history that they score."""
    own, other = (setup.settings.flat() for setup in (first, second))
    return "recent_items" in own and own | {"recent_items": None} == other | {"recent_items": None}


def _learned(model: Any) -> Record:
    return {
        name: value
        for name, value in vars(model).items()
        if name in getattr(model, "other_parameter_name", ())
    }


def training_of(
    setup: Setup, dataset: Dataset, history: Events, workers: Workers = HERE
) -> Training | StackTraining:
    """`workers` fit a stack's members. Any other model is fitted in this process."""
    if setup.spec.abilities.has_members:
        return StackTraining(setup, dataset, history, workers)
    return Training(setup, dataset, history)
