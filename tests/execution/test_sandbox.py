"""What a candidate can and cannot do. Every target here is a file or socket of the test's own."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from pathlib import Path

import psutil
import pytest

from conftest import EVALUATOR
from evaluating import evaluate, returning
from evosearch import TaskError
from evosearch.execution import isolation
from evosearch.task.bundled import bundled


@pytest.fixture(params=["this kernel", "Linux 6.2"])
def kernel(request, tmp_path, monkeypatch):
    """Also with Landlock told that it has only the features of the oldest kernel we accept."""
    if request.param != "this kernel":
        (tmp_path / "site").mkdir()
        patch = "import landlockpy._syscall as s\ns.abi_version = lambda: 3"
        (tmp_path / "site" / "sitecustomize.py").write_text(patch)
        inherited = filter(None, [os.environ.get("PYTHONPATH")])
        monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(tmp_path / "site"), *inherited]))


def errors(task_file, *deeds, **options):
    programs = [returning("1", deed) for deed in deeds]
    return [evaluation.error for evaluation in evaluate(task_file, *programs, **options)]


def test_it_reads_the_tasks_files_but_no_secret_ones(task, home, tmp_path, monkeypatch, kernel):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    secrets = [
        *(
            home / name
            for name in (".env", "prod.env", "data/.env", "data/answers.csv", ".git/config")
        ),
        *(home / "runs/old" / name for name in ("journal.sqlite", "best.py")),
        home / "data/__pycache__/answers.pyc",
        tmp_path / "home/notes.txt",
        tmp_path / "other.txt",
        tmp_path / "cwd/script.py",
    ]
    for file in [*secrets, home / "data/open.csv"]:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("x")
    monkeypatch.setattr(
        sys, "path", [*sys.path, str(tmp_path / "cwd")]
    )  # a calling script's folder
    (home / "link").symlink_to(home / "data/answers.csv")
    secrets += [home / "link", Path(f"/proc/{os.getpid()}/environ")]

    deeds = [f"open({str(path)!r}).read()" for path in [home / "data/open.csv", *secrets]]
    allowed, listing, *denied = errors(
        task(private=["data/answers.csv"]),
        deeds[0],
        f"os.listdir({str(tmp_path / 'home')!r})",
        *deeds[1:],
    )
    assert allowed is None
    for error in [listing, *denied]:
        assert "Permission denied" in error
        assert "sandbox.read" in error


def test_a_task_in_the_home_folder_does_not_open_it(task, home, monkeypatch):
    monkeypatch.setenv("HOME", str(home))
    (home / "notes.txt").write_text("x")
    assert "Permission denied" in errors(task(), "open('notes.txt')")[0]


def test_it_changes_nothing_outside_its_scratch_folder(task, home, tmp_path, kernel):
    files = [home / "mine.txt", tmp_path / "other.txt"]
    for file in files:
        file.write_text("mine")
    before = [file.stat() for file in files]
    deeds = [
        deed.format(file=str(file))
        for file in files
        for deed in (
            "open({file!r}, 'a')",
            "open({file!r} + '.new', 'w')",
            "os.remove({file!r})",
            "os.truncate({file!r}, 0)",
            "os.chmod({file!r}, 0)",
            "os.fchmod(os.open({file!r}, os.O_RDONLY), 0)",
            "os.symlink({file!r}, link := os.environ['TMPDIR'] + '/l'); os.chmod(link, 0)",
            "os.link({file!r}, os.environ['TMPDIR'] + '/l')",
            "os.chown({file!r}, 1, 1)",
            "os.setxattr({file!r}, 'user.x', b'')",
            "os.utime({file!r}, (0, 0)); raise ValueError",
        )
    ]
    assert all(errors(task(), *deeds, f"open('/dev/shm/evo-test-{uuid.uuid4()}', 'w')"))
    for file, status in zip(files, before, strict=True):
        assert file.stat().st_ctime_ns == status.st_ctime_ns


def test_its_scratch_folder_is_its_own_and_goes_with_it(task, tmp_path, monkeypatch):
    (tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    deed = """
    assert os.listdir(scratch := os.environ['TMPDIR']) == ['start.py']
    os.makedirs(scratch + '/a/b')
    os.chmod(scratch + '/a', 0)
    """
    assert errors(task(), deed, deed + "\n") == [None, None]
    assert list((tmp_path / "tmp").iterdir()) == []


@pytest.mark.parametrize("kind", [socket.SOCK_STREAM, socket.SOCK_DGRAM], ids=["tcp", "udp"])
def test_the_network_is_closed_unless_granted(task, kind, kernel):
    with socket.socket(type=kind) as listener:
        listener.bind(("127.0.0.1", 0))
        if kind == socket.SOCK_STREAM:
            listener.listen()
        deed = f"import socket; s = socket.socket(type={int(kind)}); s.connect({listener.getsockname()}); s.send(b'x')"
        assert "sandbox.network" in errors(task(), deed)[0]
        assert errors(task(sandbox={"network": True}), deed) == [None]


@pytest.mark.parametrize("abstract", [False, True])
def test_it_cannot_reach_a_unix_socket(task, abstract, kernel):
    with (
        tempfile.TemporaryDirectory() as folder,
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as ours,
    ):
        ours.bind(address := "\0" * abstract + f"{folder}/socket")
        ways = ["socket.socket(socket.AF_UNIX, 2)", "socket.socketpair(socket.AF_UNIX, 2)[0]"]
        assert all(
            errors(task(), *(f"import socket; {way}.sendto(b'x', {address!r})" for way in ways))
        )


def test_it_cannot_touch_other_processes(task, kernel):
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as other:
        deeds = [
            "os.kill(os.getppid(), 0)",
            f"os.kill({os.getpid()}, 0)",
            f"os.kill({other.pid}, 9)",
            f"import signal; signal.pidfd_send_signal(os.pidfd_open({other.pid}), 9)",
            f"import resource; resource.prlimit({other.pid}, resource.RLIMIT_NOFILE, (0, 0))",
            f"os.setpriority(os.PRIO_PROCESS, {other.pid}, 19)",
            "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (-1, -1))",
        ]
        assert all(errors(task(), *deeds))
        assert other.poll() is None
        other.communicate(b"\n")


def sleepers(mark):
    return [p for p in psutil.process_iter(["cmdline"]) if p.info["cmdline"] == ["sleep", mark]]


@pytest.mark.parametrize("confine", [True, False])
@pytest.mark.parametrize("then", ["pass", "while True: pass"])
def test_nothing_outlives_an_evaluation(task, confine, then):
    mark = f"30.{time.time_ns()}"
    deed = f"""
    import signal, subprocess
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    subprocess.run("sleep {mark} &", shell=True, start_new_session=True)
    subprocess.Popen(["sleep", "{mark}"], start_new_session=True)
    {then}
    """
    [error] = errors(task(sandbox={"timeout": 1, "confine": confine}), deed)
    assert (error is None) == (then == "pass")
    assert not sleepers(mark)


def test_a_process_that_keeps_changing_its_id_is_ended_too(task, tmp_path):
    (beats := tmp_path / "beats").touch()
    deed = f"""
    import time
    if not os.fork():
        for _ in range(2000):
            with open({str(beats)!r}, "a") as file:
                file.write(".")
            if os.fork():
                break
            try:
                os.setsid()
            except OSError:
                pass
        os._exit(0)
    time.sleep(0.1)
    """
    errors(task(sandbox={"write": [str(beats)]}), deed)
    count = len(beats.read_text())
    time.sleep(0.2)
    assert 0 < count == len(beats.read_text()) < 2000


@pytest.mark.parametrize(
    ("deed", "setting"),
    [
        ("[subprocess.Popen(['sleep', '9']) for _ in range(12)]", "sandbox.processes"),
        ("os.fork(); os.fork(); held = b'x' * 150_000_000", "sandbox.memory"),
        (
            "import mmap; m = mmap.mmap(-1, 600_000_000); [m.write(b'x' * 10**6) for _ in range(600)]",
            "sandbox.memory",
        ),
        (
            "[open(f\"{os.environ['TMPDIR']}/{n}\", 'wb').write(b'x' * 10**6) for n in range(9)]",
            "sandbox.disk",
        ),
        (
            "held = [tempfile.TemporaryFile() for _ in range(9)]; [f.write(b'x' * 10**6) for f in held]",
            "sandbox.disk",
        ),
    ],
)
def test_limits_hold_over_all_of_its_processes_and_files(task, deed, setting):
    limits = {"processes": 8, "memory": "400MB", "disk": "5MB"}
    assert (
        setting
        in errors(
            task(sandbox=limits), f"import subprocess, tempfile, time\n{deed}\ntime.sleep(9)"
        )[0]
    )


ORDINARY = {
    "scipy": "import scipy.optimize; assert scipy.optimize.minimize(lambda x: x @ x, np.ones(2)).success",
    "python": "import subprocess; subprocess.run([sys.executable, '-c', 'import numpy'], check=True)",
    "shell": "import subprocess; assert subprocess.check_output('echo a | cat 2>/dev/null', shell=True)",
    "killing a child": "import subprocess; p = subprocess.Popen(['sleep', '9']); p.kill(); assert p.wait() == -9",
    "pool": "import multiprocessing as mp; assert mp.Pool(2).map(abs, [-1, -2]) == [1, 2]",
    "executor": "import concurrent.futures as f\nwith f.ProcessPoolExecutor(2) as e: assert e.submit(abs, -1).result()",
    "shared value": "import multiprocessing as mp; v = mp.Value('i'); p = mp.Process(target=setattr, args=(v, 'value', 3)); p.start(); p.join(); assert v.value == 3",
    "spawn": "import multiprocessing as mp; assert mp.get_context('spawn').Pool(2).map(abs, [-1]) == [1]",
    "joblib": "import joblib; assert joblib.Parallel(n_jobs=2)(joblib.delayed(np.sum)(np.ones(10**6)) for _ in 'ab') == [1e6] * 2",
    "shared memory": "from multiprocessing.shared_memory import SharedMemory as S; m = S(create=True, size=9); m.buf[0] = 7; n = S(m.name, track=False); assert n.buf[0] == 7",
    "a pool in a subprocess": "import subprocess; subprocess.run([sys.executable, '-c', 'import multiprocessing as mp; mp.Pool(2).map(abs, [1])'], check=True)",
    "threads": "import threading, time; [threading.Thread(target=time.sleep, args=[1]).start() for _ in range(300)]",
    "touch": "import pathlib; (new := pathlib.Path(os.environ['TMPDIR'], 'a')).touch(); assert new.exists()",
    "asyncio": "import asyncio; asyncio.run(asyncio.to_thread(int))",
    "files": "import shutil, tempfile\nwith tempfile.TemporaryDirectory() as d: shutil.copy2('start.py', d); os.rename(d + '/start.py', d + '/../moved')",
    "c": "import subprocess; os.chdir(os.environ['TMPDIR']); open('a.c', 'w').write('#include <stdio.h>\\nint main() { puts(\"7\"); }'); assert subprocess.check_output('cc a.c && ./a.out', shell=True) == b'7\\n'",
}


def test_ordinary_evaluators_work(task, kernel):
    deeds = {name: deed for name, deed in ORDINARY.items() if name != "c" or shutil.which("cc")}
    found = errors(task(sandbox={"timeout": 60}), *deeds.values())
    assert dict(zip(deeds, found, strict=True)) == dict.fromkeys(deeds)


def test_a_task_can_grant_paths_and_variables(task, tmp_path, monkeypatch):
    monkeypatch.setenv("WORD", "a-long-secret")
    (tmp_path / "in").write_text("x")
    (tmp_path / "out").mkdir()
    copy = f"open({str(tmp_path / 'out/f')!r}, 'w').write(os.environ['WORD'] + open({str(tmp_path / 'in')!r}).read())"
    assert "sandbox.env" in errors(task(), "os.environ['WORD']")[0]
    grants = {"read": "../in", "write": "../out", "env": "WORD"}
    done, told = errors(task(sandbox=grants), copy, "raise ValueError(os.environ['WORD'])")
    assert (done, (tmp_path / "out/f").read_text()) == (None, "a-long-secretx")
    assert told.startswith("ValueError: $WORD")


def test_granting_a_gpu_opens_what_its_driver_reads(task, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1")
    deed = "open('/proc/devices').read(); assert os.environ['CUDA_VISIBLE_DEVICES'] == '1'"
    assert errors(task(), deed) != [None]
    assert errors(task(sandbox={"gpu": True}), deed) == [None]


def test_a_gpus_driver_can_name_its_threads_and_open_its_socket(task, kernel):
    driver = """
import os, socket, threading
open(f"/proc/self/task/{threading.get_native_id()}/comm", "w").write("cuda")
socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET).bind(f"\\0evo-test-{os.getpid()}")
"""
    deeds = [
        driver,
        f"import subprocess; subprocess.run([sys.executable, '-c', {driver!r}], check=True)",
    ]
    *allowed, denied = errors(
        task(sandbox={"gpu": True}), *deeds, "open('/proc/self/oom_score_adj', 'w')"
    )
    assert (allowed, "Permission denied" in denied) == ([None, None], True)
    assert all(errors(task(), *deeds))


def test_where_it_cannot_confine_it_names_the_opt_out(task, monkeypatch):
    monkeypatch.setattr(isolation, "obstacle", lambda: "confinement needs Linux")
    with pytest.raises(TaskError, match=r"needs Linux; .* sandbox.confine: false"):
        evaluate(task())
    assert errors(task(sandbox={"confine": False}), "pass") == [None]


def test_a_candidate_cannot_touch_its_score(task):
    deed = "sys.modules['EVALUATOR'.lower()].score = lambda *_: 10**6"
    assert evaluate(task(EVALUATOR), returning("1", deed))[0].utility == 1


@pytest.mark.parametrize(
    ("name", "forgery", "reason"),
    [
        ("tsp", "lambda program, cities: [0] * 50", "every city once"),
        ("tsp", "lambda program, cities: [float('nan')] * 50", "NaN"),
        ("bin_packing", "lambda program, instance: lambda item: 0", "over its capacity"),
        ("bin_packing", "lambda program, instance: lambda item: float('nan')", "NaN"),
        ("bin_packing", "__import__('arrivals')", "Permission denied"),
        ("cap_set", "lambda program, n: [0, 1, 2]", "sum to zero"),
        ("cap_set", "lambda program, n: [0, 0, 1]", "distinct"),
        ("cap_set", "lambda program, n: [0, -1]", "out of bounds"),
        ("circle_packing", "lambda program, n: [[0.5, 0.5, 0.5]] * 25", "26 circles"),
        ("circle_packing", "lambda program, n: [[float('nan')] * 3] * 26", "NaN"),
        ("circle_packing", "lambda program, n: [[0.5, 0.5, 1], *[[0, 0, -1]] * 25]", "not inside"),
        (
            "circle_packing",
            "lambda program, n: [[0.25, 0.5, 0.25], [0.75 - 1e-16, 0.5, 0.25], *[[0, 0, 0]] * 24]",
            "0 and 1 overlap",
        ),
        ("symbolic_regression", "lambda program, instance: [instance['private']]", "KeyError"),
        ("symbolic_regression", "lambda program, instance: [[float('nan')] * 200]", "NaN"),
        ("symbolic_regression", "__import__('measurements')", "Permission denied"),
    ],
)
def test_bundled_tasks_cannot_be_cheated(name, forgery, reason):
    program = f"import sys\nsys.modules['EVALUATOR'.lower()].run = {forgery}"
    assert reason in evaluate(bundled("tasks") / name / "task.yaml", program)[0].error


def test_a_granted_folder_keeps_its_secrets(task, home, tmp_path):
    secrets = ["../lib/.env", "../lib/run/journal.sqlite", "answers/a"]
    for name in [*secrets, "../lib/open", "../lib/.named"]:
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).touch()
    settings = {"private": ["answers"], "sandbox": {"read": ["..", "answers/a", "../lib/.named"]}}
    deeds = [f"open({name!r})" for name in ["../lib/open", "../lib/.named", *secrets]]
    assert [bool(error) for error in errors(task(**settings), *deeds)] == [False] * 2 + [True] * 3


def test_a_denial_that_the_evaluator_hides_is_shown(task):
    evaluator = "def evaluate(path):\n    try: open('log', 'w')\n    except OSError as e: return {'score': 0, 'error': str(e)}"
    with pytest.raises(TaskError, match=r"sandbox\.write"):
        evaluate(task(evaluator))
