"""The table of tasks. A new task is a file beside this one, and a row here."""

from recbole_conf.config.sections import Settings
from recbole_conf.data.dataset import Dataset
from recbole_conf.task.base import Task
from recbole_conf.task.forecast import Forecast
from recbole_conf.task.held_out import HeldOut
from recbole_conf.task.later import LaterBatch
from recbole_conf.task.next_item import NextItem
from recbole_conf.task.plan import HistoryUse, Plan

# By the name that a run folder stores. A new run has the first that makes a plan for it.
TASKS: dict[str, type[Task]] = {task.name: task for task in (Forecast, NextItem, HeldOut, LaterBatch)}


def plan_run(source: Dataset, settings: Settings, use: HistoryUse) -> Plan:
    plans = (task.plan(source, settings, use) for task in TASKS.values())
    return next(plan for plan in plans if plan)
