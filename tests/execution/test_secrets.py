"""No key or private file reaches a candidate, a prompt or a run's folder. All keys are fake."""

import base64
import runpy
from pathlib import Path

import pytest

import evosearch
from conftest import EVALUATOR, START
from evaluating import WHOLE, returning
from scripted import climbing

KEY = "sk-fake-0123456789abcdef"
ANSWERS = "ANSWERS = [2, 7, 1, 8, 2, 8]"


def reading(name):
    return returning(f"len(open({name!r}).read())")


def stored(folder):
    return b"".join(path.read_bytes() for path in Path(folder).rglob("*") if path.is_file())


def test_secret_files_are_hidden_and_others_are_not(tried, home, monkeypatch):
    monkeypatch.setenv("MY_KEY", KEY)
    backups = [
        "answers.py~",
        "answers.py.bak",
        "#answers.py#",
        "answers copy.py",
        "answers_old.py",
        "answers.orig",
    ]
    secret = dict.fromkeys(backups, "old") | {
        "config.yaml": "llm:\n  api_key: another-fake-key\n",
        "data/settings.json": '{"openaiApiKey": "another-fake-key"}',
        "client.py": "API_KEY = 'fake-key-12345'",
        "notes.md": f"export it as {KEY}",
        "prod.env.bak": "A=1",
        "data/saved.py": ANSWERS,
    }
    ordinary = {
        "other.yaml": "api_key: ${OPENAI_API_KEY}\nmodel: some-long-name",
        "helper.py": "api_key = settings.api_key_of(1)\nclient(api_key='not-needed')",
        "answers_format.py": "",
        "data/answers.py": "PUBLIC = 1",
        "my.environment.txt": "",
    }
    (home / "data").mkdir()
    for name, text in (secret | ordinary | {"answers.py": ANSWERS}).items():
        (home / name).write_text(text)
    names = [*secret, *ordinary]
    table, _ = tried(*map(reading, names), private="answers.py", model={"api_key_env": "MY_KEY"})
    denied = [name for name, error in zip(names, table.error[1:], strict=True) if error]
    assert denied == list(secret)


@pytest.mark.parametrize("name", [".env", "data/.env", "data/old.yaml"])
def test_a_secret_made_during_the_run_is_hidden_and_a_plain_file_is_not(
    serve, program_task, home, name
):
    (home / "data").mkdir()
    (home / "data/old.yaml").write_text("a: 1")
    replies = iter([reading(name), reading("data/new.txt")])

    def script(body):
        (home / name).write_text(f"api_key: {KEY}")
        (home / "data/new.txt").write_text("plain")
        return next(replies)

    result = evosearch.search(program_task(serve(script), budget={"queries": 2}, concurrency=1))
    assert list(evosearch.load(result.folder).score.fillna(-1)) == [0, -1, 5]


def test_a_key_that_a_function_refers_to_is_not_saved(serve, monkeypatch):
    monkeypatch.setenv("MY_KEY", KEY)
    config = {
        "url": "https://u:other-fake-key@host",
        "api_key": "other-fake-key",
        "auth": [f"Bearer {KEY}"],
        "bonus": 7,
    }

    def evaluate(path):
        return {
            "score": runpy.run_path(path)["value"]() + config["bonus"],
            "feedback": repr(config),
        }

    Path("start.py").write_text(START)
    server = serve(climbing)
    model = {"name": "scripted", "base_url": server.url, "api_key_env": "MY_KEY"}
    task = evosearch.ProgramTask(
        goal="More.", program="start.py", evaluator=evaluate, model=model, budget={"queries": 6}
    )
    assert evosearch.search(task, "run").start.score == 7
    [file] = Path("run/task").glob("pickled-*")
    seen = repr([stored("run"), base64.b64decode(file.read_text().split("'")[-2]), server.requests])
    assert (KEY in seen, "other-fake-key" in seen) == (False, False)


def test_a_key_in_the_evaluator_stays_with_score_or_is_refused(tried):
    scoring = EVALUATOR.replace(
        "output + (instance == 100)", "{'score': output, 'feedback': API_KEY}"
    )
    _, result = tried(returning("1"), evaluator=f"API_KEY = {KEY!r}\n{scoring}")
    assert (result.best.score, KEY.encode() in stored(result.folder)) == (1, False)
    with pytest.raises(evosearch.TaskError, match=r"evaluator\.py holds an API key"):
        tried(returning("1"), evaluator=f"API_KEY = {KEY!r}\n{WHOLE}")


def test_a_key_in_the_task_itself_is_refused(serve, program_task):
    task = program_task(serve(None), model={"extra_body": {"api_key": KEY}})
    with pytest.raises(evosearch.TaskError, match="the task holds an API key"):
        evosearch.search(task, "run")
    assert not Path("run").exists()
