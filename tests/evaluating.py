"""Evaluates programs as a search would, without a model."""

import asyncio
import textwrap

from evosearch.programs.problem import ProgramProblem
from evosearch.search.candidate import START, Candidate
from evosearch.taskfile import load_task

WHOLE = """
import runpy
def evaluate(path):
    return runpy.run_path(path)["value"]()
"""


def evaluate(task_file, *programs, overrides=(), test=False):
    """The evaluation of each program, in turn."""

    async def run():
        task = load_task(task_file, overrides)
        problem = ProgramProblem(task, task_file.parent, lambda settings: None, "journal.sqlite")
        try:
            await problem.open()
            if test:
                tested = await problem.test(Candidate(START, problem.start, None))
                return [tested, await problem._evaluate(problem.start, "test")]
            return [await problem.evaluate(textwrap.dedent(program)) for program in programs]
        finally:
            problem.close()

    return asyncio.run(run())


def returning(expression, before=""):
    body = textwrap.indent(textwrap.dedent(before), "    ")
    return f"import os, sys, types, numpy as np\ndef value():\n{body}\n    return {expression}\n"
