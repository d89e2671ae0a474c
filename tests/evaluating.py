"""Evaluates programs as a search would, without a model."""

import asyncio
import textwrap
from pathlib import Path
from types import SimpleNamespace

from evosearch.models.meter import Meter
from evosearch.programs.judge import Case
from evosearch.programs.problem import ProgramProblem
from evosearch.search.candidate import START, Candidate, Evaluation
from evosearch.taskfile import load_task

WHOLE = """
import runpy
def evaluate(path):
    return runpy.run_path(path)["value"]()
"""


def evaluate(task_file, *programs, overrides=(), test=False):
    """The evaluation of each program, in turn."""

    async def run():
        task = load_task(task_file, ["rescore=0", *overrides])
        meter = Meter(
            SimpleNamespace(continues=False), task.model, None, SimpleNamespace(memo={}), 1
        )
        problem = ProgramProblem(
            task, task_file.parent, lambda settings: meter, None, "journal.sqlite", Path("task")
        )
        try:
            await problem.open()
            if test:
                [start] = problem.starts
                tested = await problem.test(Candidate(START, start, Evaluation()))
                case = Case(problem._layout.files(start), "test")
                return [tested, await problem._scorer.judge(case)]
            return [await problem.evaluate(textwrap.dedent(program)) for program in programs]
        finally:
            problem.close()

    return asyncio.run(run())


def returning(expression, before=""):
    body = textwrap.indent(textwrap.dedent(before), "    ")
    return f"import os, sys, types, numpy as np\ndef value():\n{body}\n    return {expression}\n"
