"""Evaluates programs as a search would, without a model."""

import asyncio
import textwrap
from pathlib import Path
from types import SimpleNamespace

from evosearch.evolution.candidate import START, Candidate, Evaluation
from evosearch.execution.evaluator_process import Case
from evosearch.plugins.context import RunContext
from evosearch.programs.plugin import Programs
from evosearch.task.file import load_task

WHOLE = """
import runpy
def evaluate(path):
    return runpy.run_path(path)["value"]()
"""


def evaluate(task_file, *programs, overrides=(), test=False):
    """The evaluation of each program, in turn."""

    async def run():
        task = load_task(task_file, ["rescore=0", *overrides])
        plugin = Programs(task=task, home=task_file.parent, snapshot=Path("task"))
        for operator in plugin.make_operators():
            operator.model = SimpleNamespace(begins_replies=False)
        try:
            await plugin.open_run(RunContext([], {}, tuple, 1, task.sign, 1, None))
            if test:
                [start] = plugin.starts()
                tested = await plugin.test_candidate(Candidate(START, start, Evaluation()))
                case = Case(plugin._program.files(start), "test")
                return [tested, await plugin._scorer.run(case)]
            return [await plugin.evaluate_genome(textwrap.dedent(program)) for program in programs]
        finally:
            plugin.close_run()

    return asyncio.run(run())


def returning(expression, before=""):
    body = textwrap.indent(textwrap.dedent(before), "    ")
    return f"import os, sys, types, numpy as np\ndef value():\n{body}\n    return {expression}\n"
