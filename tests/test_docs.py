"""The manual's examples run, with a scripted model in place of the one that they name.

A fenced block that opens with `# name.ext` is that file, and `sh` blocks are commands.
"""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path
from random import Random

import jsonschema
import pytest
from ruamel.yaml import YAML

from conftest import evo
from evosearch.task.file import json_schema

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
MODEL = re.compile(r"HuggingFaceTB/[\w.-]+")


def blocks(page, language=r"\w+"):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", page.read_text("utf-8"))


def obliging(body):
    prompt, rng = body["messages"][0]["content"], Random(body["seed"])
    if headers := re.findall(r"def \w+\((?:\w+, )*\w+\):", prompt):
        argument = rng.choice(re.findall(r"(\w+)[,)]", headers[-1]))
        return f"```python\n{headers[-1]}\n    return {rng.random():.3f} * {argument}\n```"
    if labels := re.search(r"(?m)^Labels: (.*)", prompt):
        return Random(prompt).choice(labels[1].split(", "))
    options = re.findall(r"(?m)^(\d+)\. ", prompt)
    return ", ".join(rng.sample(options, 3))


def write_files(page):
    for block in blocks(page):
        if named := re.match(r"# (\w+\.\w+)\n", block):
            Path(named[1]).write_text(block[named.end() :])


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "sh")], ids=lambda p: p.stem)
def test_commands(page, serve):
    write_files(page)
    scripted = ["--set", f"model.base_url={serve(obliging).url}", "--set", "budget.queries=24"]
    for line in "".join(blocks(page, "sh")).splitlines():
        program, command, *rest = shlex.split(line, comments=True)
        modelled = command in ("check", "search") and page.stem != "plugins"
        done = evo(command, *rest, *scripted * modelled)
        assert (program, done.returncode) == ("evo", 0), done.stderr
        assert done.stdout


def test_the_python_example(serve):
    write_files(page := ROOT / "docs/python.md")
    code = MODEL.sub(f'scripted", "base_url": "{serve(obliging).url}', blocks(page, "python")[1])
    assert "def guess" in subprocess.check_output([sys.executable, "-c", code], text=True)
    assert json.loads(Path("run/result.json").read_text())["spent"]["queries"] == 40


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_settings_and_links_are_real(page):
    least = {"kind": "program", "goal": "More.", "model": {"name": "any"}}
    for block in blocks(page, "yaml"):
        for text in block.splitlines() if block.count("\nmodel: ") > 1 else [block]:
            task = YAML(typ="safe").load(text)
            base = least | {"kind": "exemplars"} if "data" in task else least
            jsonschema.validate(task if "kind" in task else base | task, json_schema())
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / (file or page.name)
        assert target.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
