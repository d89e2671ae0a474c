"""Kills, interruptions, full disks and resumes, on a scripted model."""

import json
import resource
import signal
import sqlite3
import subprocess
import threading
import time
from collections import Counter
from contextlib import closing, contextmanager
from pathlib import Path
from random import Random

import psutil
import pytest

import evosearch
from conftest import EVALUATOR, EVO, events, evo
from scripted import classifier, climbing, plateau


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.001)


@contextmanager
def running(*arguments):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*EVO, *map(str, arguments)], **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def left_in(home):
    """Judges, wardens and candidates all work in the task's folder."""
    return [p for p in psutil.process_iter(["cwd"]) if p.info["cwd"] == str(home) and alive(p)]


def slowed(script, seconds):
    def slow(body):
        time.sleep(seconds)
        return script(body)

    return slow


def story(folder):
    return [events(Path(folder), kind) for kind in ("query", "candidate", "verdict")]


@pytest.mark.parametrize(
    ("kind", "concurrency", "kills"),
    [("program", 1, 6), ("program", 4, 4), ("exemplars", 1, 5), ("exemplars", 4, 3)],
)
def test_kills_repeat_only_what_was_in_flight(kind, concurrency, kills, request, serve, home):
    write, script, queries = {
        "program": ("program_task", climbing, 80),
        "exemplars": ("exemplar_task", classifier, 60),
    }[kind]
    server = serve(slowed(script, 0.002))
    settings = {"concurrency": concurrency, "budget": {"queries": queries}}
    task = request.getfixturevalue(write)(server, **settings)
    unbroken = evosearch.search(task, "unbroken", force=True)
    rng = Random(kills)
    moments = sorted(rng.sample(range(1, len(server.requests) * 9 // 10), kills))
    server.requests.clear()

    command = ["search", task, "--force", "--out", "run"]
    for planned in moments:
        moment = max(planned, len(server.requests) + 1)
        with running(*command) as process:
            wait_until(lambda: len(server.requests) >= moment or process.poll() is not None)  # noqa: B023
            time.sleep(rng.uniform(0, 0.01))
        assert process.returncode in (0, -signal.SIGKILL)
        wait_until(lambda: not left_in(home), seconds=10)
        command = ["resume", "run"]
    result = evosearch.resume("run")

    assert (result.verdict, result.spent.queries) == ("searched", queries)
    sent = Counter(json.dumps(body) for body in server.requests)
    assert sent.total() - len(sent) <= kills * concurrency
    answered = Counter(answer["key"] for answer in events(Path("run"), "answer"))
    assert set(answered.values()) == {1}
    paid = [answer for answer in events(Path("run"), "answer") if "decision" not in answer]
    assert result.spent.completion_tokens == 10 * len(paid)
    if concurrency == 1:
        assert story("run") == story("unbroken")
        assert result.best == unbroken.best


HANGING = EVALUATOR.replace("return program.value()", "while program.value(): pass\n    return 0")


def test_a_reply_is_kept_before_it_is_evaluated(serve, program_task, home):
    server = serve(climbing)
    task = program_task(server, evaluator=HANGING, concurrency=1, budget={"queries": 1})
    with running("search", task, "--out", "run"):
        wait_until(lambda: server.requests and len(left_in(home)) > 4)
    wait_until(lambda: not left_in(home), seconds=10)
    result = evosearch.resume("run", overrides=["sandbox.timeout=0.5"])
    assert (len(server.requests), result.spent.queries, result.spent.failures) == (1, 1, 1)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interruption_waits_for_nothing_and_says_how_to_resume(serve, program_task, home, stop):
    release = threading.Event()

    def script(body):
        if len(server.requests) > 1:
            release.wait()
        return climbing(body)

    server = serve(script)
    task = program_task(server, evaluator=HANGING, sandbox={"timeout": 600}, concurrency=2)
    with running("search", task, "--out", "my run") as process:
        wait_until(lambda: len(server.requests) > 2 and len(left_in(home)) > 4)
        process.send_signal(stop)
        _, said = process.communicate(timeout=30)
    release.set()
    result = json.loads(Path("my run/result.json").read_text())
    assert (process.returncode, result["verdict"], result["spent"]["queries"]) == (1, "stopped", 1)
    assert "evo resume 'my run'" in said
    wait_until(lambda: not left_in(home), seconds=10)


def test_a_full_disk_stops_the_run_with_the_journal_intact(serve, program_task):
    """A limit on file size fails writes as a full disk does, and needs no privilege."""
    server = serve(climbing)

    def fill():
        resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, 300_000))

    done = evo("search", program_task(server, concurrency=2), "--out", "run", preexec_fn=fill)
    assert done.returncode == 1
    assert "Is the disk full?" in done.stderr
    assert "evo resume run" in done.stderr
    assert "Traceback" not in done.stderr
    with closing(sqlite3.connect("run/journal.sqlite")) as journal:
        assert journal.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    assert evosearch.resume("run").spent.queries == 60
    assert len(server.requests) <= 62


def test_a_finished_run_extends_with_another_model(serve, program_task):
    first, second = serve(climbing), serve(climbing)
    before = evosearch.search(program_task(first), "run")
    assert evosearch.resume("run").best == before.best
    after = evosearch.resume("run", overrides=["budget.queries=90", f"model.base_url={second.url}"])
    assert (len(first.requests), len(second.requests), after.spent.queries) == (60, 30, 90)
    assert after.best.test_score > before.best.test_score
    assert after.screen.interval == before.screen.interval
    assert after.screen.amended == ["budget.queries", "model.base_url"]


@pytest.mark.parametrize(
    "name", ["evaluator.py", "start.py", "helper.py", "../answers.txt", "late.txt", "harness.sh"]
)
def test_a_changed_file_is_refused_by_name(serve, program_task, home, name):
    for file in ("helper.py", "../answers.txt", "late.txt", "harness.sh", "notes.txt"):
        (home / file).write_text("")
    evaluator = "import helper, subprocess\n" + EVALUATOR.replace(
        "return program",
        "open('late.txt')\n    subprocess.run('sh harness.sh', shell=True)\n    return program",
    )
    evaluator = evaluator.replace("    return [0", "    open('../answers.txt')\n    return [0")
    evosearch.search(program_task(serve(plateau), evaluator=evaluator), "run")
    (home / "notes.txt").write_text("no one reads this")
    evosearch.resume("run")
    before = Path("run/result.json").read_text()
    (home / name).write_text((home / name).read_text() + "\n# changed")
    with pytest.raises(evosearch.TaskError, match=f"^{name} has changed"):
        evosearch.resume("run")
    assert Path("run/result.json").read_text() == before


def test_changed_data_or_scoring_model_is_refused(serve, exemplar_task, home):
    evosearch.search(exemplar_task(serve(classifier), budget={"queries": 4}), "run")
    with pytest.raises(evosearch.TaskError, match=r"model\.name"):
        evosearch.resume("run", overrides=["model.name=other"])
    (home / "days.csv").write_text((home / "days.csv").read_text().replace("day", "night"))
    with pytest.raises(evosearch.TaskError, match="the data has changed"):
        evosearch.resume("run")


@pytest.mark.parametrize(
    "override", ["seed=1", "screen.threshold=0.5", "direction=minimize", "budget.queries=5"]
)
def test_the_registered_terms_cannot_change(serve, program_task, override):
    evosearch.search(program_task(serve(plateau)), "run")
    with pytest.raises(evosearch.TaskError, match=override.partition("=")[0].partition(".")[0]):
        evosearch.resume("run", overrides=[override])


def test_a_second_process_is_refused(serve, program_task):
    server = serve(slowed(climbing, 1))
    with running("search", program_task(server), "--out", "run"):
        wait_until(lambda: server.requests)
        with pytest.raises(evosearch.TaskError, match="in use by another"):
            evosearch.resume("run")


def test_a_later_format_is_refused(serve, program_task):
    evosearch.search(program_task(serve(plateau)), "run")
    with closing(sqlite3.connect("run/journal.sqlite")) as journal:
        journal.execute("PRAGMA user_version = 99")
    with pytest.raises(evosearch.RunError, match="version 99"):
        evosearch.resume("run")


def test_an_evaluator_edited_during_the_run_stops_it(serve, program_task, home):
    def script(body):
        if len(server.requests) == 5:
            (home / "evaluator.py").write_text(EVALUATOR.replace("value()", "value() + 1000"))
        return plateau(body)

    server = serve(script)
    with pytest.raises(evosearch.Stopped, match=r"evaluator\.py changed"):
        evosearch.search(program_task(server, concurrency=1), "run")
    (home / "evaluator.py").write_text(EVALUATOR)
    result = evosearch.resume("run")
    assert (result.best.score < 11, len(server.requests)) == (True, result.spent.queries)
