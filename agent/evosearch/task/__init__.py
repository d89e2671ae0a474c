"""What a task can say. Each class is one section of the task file."""

from evosearch.task.common import (
    AllocatorSettings,
    BudgetSettings,
    Direction,
    ModelTask,
    PoolSettings,
    ScreenSettings,
    Split,
    TaskBase,
    sign_of,
)
from evosearch.task.exemplars import DataSettings, ExemplarPrompts, ExemplarTask
from evosearch.task.models import ModelSettings, Price, VllmSettings
from evosearch.task.plugins import PluginTask
from evosearch.task.programs import (
    Bounds,
    ProgramTask,
    ProgramTemplates,
    RaySettings,
    SandboxSettings,
    TuneSettings,
)

__all__ = [
    "AllocatorSettings",
    "Bounds",
    "BudgetSettings",
    "DataSettings",
    "Direction",
    "ExemplarPrompts",
    "ExemplarTask",
    "ModelSettings",
    "ModelTask",
    "PluginTask",
    "PoolSettings",
    "Price",
    "ProgramTask",
    "ProgramTemplates",
    "RaySettings",
    "SandboxSettings",
    "ScreenSettings",
    "Split",
    "Task",
    "TaskBase",
    "TuneSettings",
    "VllmSettings",
    "sign_of",
]

Task = ProgramTask | ExemplarTask | PluginTask
