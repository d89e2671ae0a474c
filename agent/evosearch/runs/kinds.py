"""Finds the class for a task's kind of candidate. Nothing else outside a kind asks which it is."""

from pathlib import Path

from evosearch.plugins.base import Plugin
from evosearch.plugins.loading import load
from evosearch.task import ExemplarTask, PluginTask, ProgramTask, Task


def class_of(task: Task) -> type[Plugin]:
    """For reading a run, which never executes a user's file. Each kind is slow to import."""
    match task:
        case ProgramTask():
            from evosearch.programs.plugin import Programs

            return Programs
        case ExemplarTask():
            from evosearch.exemplars.plugin import Exemplars

            return Exemplars
    return Plugin


def plugin_for(task: Task, home: Path, snapshot: Path) -> Plugin:
    """`home` is the folder of the task file, and `snapshot` the run's folder for task files."""
    if isinstance(task, PluginTask):
        parameters = task.model_dump(mode="json")["parameters"]  # as a resume will read them
        return load(task.plugin, parameters | {"seed": task.seed})
    kind, given = class_of(task), {"task": task, "home": home.resolve(), "snapshot": snapshot}
    return kind.model_validate({name: given[name] for name in given.keys() & kind.model_fields})
