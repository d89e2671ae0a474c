"""From replies to programs."""

from pathlib import Path
from random import Random

import pytest

from evosearch import TaskError
from evosearch.errors import Unusable
from evosearch.models.base import Reply
from evosearch.programs.code.blocks import Block
from evosearch.programs.code.continuations import Formula, finished
from evosearch.programs.code.languages import Language
from evosearch.programs.code.replies import Reader
from evosearch.programs.code.source import Frame, read_program

PYTHON = "LIMIT = 3\n# EVOLVE-BLOCK-START\ndef f(x):\n    return x\n# EVOLVE-BLOCK-END\nLAST = f(LIMIT)\n"
C = "const int N = 3;\n// EVOLVE-BLOCK-START\nint f(int x) {\n  return x;\n}\n// EVOLVE-BLOCK-END\nint main() {\n  return f(N);\n}\n"
CODE = "def f(x):\n    return x + 1"


def read_files(text, files, asked=None, cut_off=False):
    blocks = [
        Block(name, number, files, Language.of(Path(name)))
        for name, code in files.items()
        for number in range(len(Frame.all(code)))
    ]
    reader = Reader(files, blocks, None if asked is None else blocks[asked])
    return reader.read(Reply(0, 0, text, cut_off))


def read(text, start=PYTHON, name="a.py", cut_off=False, number=0):
    return read_files(text, {name: start}, number, cut_off)[name]


def apply_edits(text, start, name="a.txt"):
    return read_files(text, {name: start})[name].removesuffix("\n")


def fenced(code, tag="python"):
    return f"```{tag}\n{code}\n```\n"


def edit(search, replacement):
    return f"<<<<<<< SEARCH\n{search}\n=======\n{replacement}\n>>>>>>> REPLACE\n"


@pytest.mark.parametrize(
    "reply",
    [
        fenced(CODE),
        fenced(CODE).replace("\n", "\r\n"),
        fenced(CODE, ""),
        fenced(CODE, "Py"),
        fenced("pip install x", "bash")
        + fenced(CODE)
        + "Use it:\n"
        + fenced("print(f(1) + f(2) + f(3))"),
        CODE,
        f"Here it is:\n\n{CODE}\n\nThat adds one, as asked.",
        f"```python\n{CODE}",
        "1. Write:\n" + "".join(f"   {line}\n" for line in fenced(CODE).splitlines()),
        f"{fenced('def f(x): return 9')}</think>\n{fenced(CODE)}",
        f"<think>{fenced('def f(x): return 9')}</think>{fenced(CODE)}",
        f"{fenced('def f(x): return 9')}Better:\n{fenced(CODE)}",
        fenced(PYTHON.replace("return x", "return x + 1").replace("3", "99")),
        fenced(f"LIMIT = 99\n{CODE}\nLAST = f(LIMIT)"),
        fenced(f"{CODE}\nLAST = f(LIMIT)"),
        edit("return x", "return x + 1"),
        edit("def f( x ):  # as it was\n  return x", "def f(x):\n  return x + 1"),
        edit("return x", "    return x + 1"),
        edit("    return x", "    return x + 1")[:-16],
        fenced(edit("    return x", "    return x + 1")[:-17], "diff") + "That adds one.",
        edit("    return x   ", "    return x + 1"),
        fenced(edit("    return x", "    return x + 1"), ""),
    ],
)
def test_the_program_comes_out_and_frozen_code_stays(reply):
    assert read(reply) == PYTHON.replace("return x", "return x + 1")


@pytest.mark.parametrize(
    "code",
    [
        'def f(x):\n    return "``` λ → ✓ </think>"',
        'def f(x):\n    return """\n```\n{{ x }}\n```\n"""',
    ],
)
@pytest.mark.parametrize("wrap", [fenced, str])
def test_backticks_inside_a_string_are_code(code, wrap):
    assert code in read(wrap(code))


@pytest.mark.parametrize(
    ("reply", "cut_off", "reason"),
    [
        ("Try sorting first.", False, "no code"),
        ("Done", False, "no code"),
        ("", False, "no code"),
        (f"<think>{fenced(CODE)}", True, "no code"),
        ("```python\ndef f(x):\n    x += 1\n    return x", True, "unfinished"),
        (f"Let me try:\n{fenced(CODE)}No, that is wrong, so", True, "a draft"),
        (f"```python\n{CODE}\n\ndef fill():\n    T.append(", True, "unfinished"),
        (fenced(CODE) + fenced("def f(x):\n    return ("), False, "not Python"),
        (f"{CODE}\nfill(", False, "not Python"),
        (fenced(PYTHON + "print(f(1))"), False, "outside the evolve block"),
        (fenced("def g(x):\n    return 1"), False, "does not define f"),
        (fenced("def f(x):\n    return ("), False, "not Python"),
        (fenced("def f(x):\n    return " + "-" * 50_000 + "x"), False, "not Python"),
        (fenced(CODE + "\n#" + "x" * 300_000), False, "program is over"),
        ("```\n" * 300_000, False, "reply is over"),
        (edit("LIMIT = 3", "LIMIT = 4"), False, "not in the code that may change"),
        (edit("    return x", "    return 2") + edit("gone", "y"), False, "edit 2 is not in"),
        (edit("    return x", "    return 2")[:-16], True, "incomplete"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_unusable_replies_say_why(reply, cut_off, reason):
    with pytest.raises(Unusable, match=reason):
        read(reply, cut_off=cut_off)


def test_a_reply_that_is_cut_off_after_its_answer_keeps_it():
    assert CODE in read(f"<think>So.</think>Here:\n{fenced(CODE)}It works by", cut_off=True)


@pytest.mark.parametrize(
    "rest",
    [
        "fill_table()",
        "import sys\nsys.setrecursionlimit(9999)  # deep",
        "try:\n    import numba\nexcept ImportError:\n    pass",
        'PATTERN = r"</think>\\s*"',
        'TEXT = """a\n   \n  b\x0cc"""',
    ],
)
def test_every_statement_stays_as_it_was_written(rest):
    assert f"\n{CODE}\n{rest}\n#" in read(fenced(f"{CODE}\n{rest}"))


def test_a_string_of_several_lines_is_not_indented_with_its_block():
    start = "def f(x):\n    # EVOLVE-BLOCK-START\n    y = x\n    # EVOLVE-BLOCK-END\n    return y\n"
    exec(read(fenced('y = """a\nb"""\ny += "c"'), start), names := {})
    assert names["f"](0) == "a\nbc"


@pytest.mark.parametrize(
    "reply",
    [
        fenced("def g(x):\n    return 2") + "And then:\n" + fenced("def f(x):\n    return g(x)"),
        fenced(
            "from operator import neg\ndef g(x): return neg(-2)\n"
            + PYTHON.replace("return x", "return g(x)")
        ),
        fenced("def f(x):\n    return math.floor(" + " + ".join(["x / 1000"] * 350) + ") + 2"),
        fenced("def f(x):\n    return math.floor(2.5) + 0 * 0x" + "f" * 3600),
    ],
    ids=["another fence", "outside the markers", "deep", "a long number"],
)
def test_what_the_block_needs_is_not_lost(reply):
    exec(program := read(reply), names := {})
    assert names["f"](1) == 2
    assert Language.of(Path("a.py")).canonical(program) != program
    assert Formula.of(Frame.all(program)[0].block(program)) is None or len(program) < 999


def test_a_start_with_a_long_chain_of_branches():
    branches = "".join(f"    elif x == {n}:\n        return {n}\n" for n in range(250))
    start = f"def f(x):\n    if x < 0:\n        return 0\n{branches}"
    assert read(fenced(CODE), start) == CODE + "\n"


DOCUMENT = "# Use\n\nRun this:\n\n```sh\nevo init\n```\n\nThen wait."


@pytest.mark.parametrize("inner", ["sh", ""])
@pytest.mark.parametrize(
    "wrapped", ["{}", "Here:\n```markdown\n{}\n```\nDone.", "````\n{}\n````", "```\n{}\n```"]
)
def test_a_document_keeps_its_own_fences(wrapped, inner):
    document = DOCUMENT.replace("```sh", f"```{inner}")
    assert read(wrapped.format(document), DOCUMENT.replace("wait", "go"), "a.md") == document + "\n"


def test_fences_that_could_end_in_several_places_are_rejected():
    with pytest.raises(Unusable, match="several places"):
        read(fenced(DOCUMENT.replace("```sh", "```"), "md"), "Be brief.", "a.md")


@pytest.mark.parametrize(
    "name", ["**{}**\n```python\n", "```python title={}\n", "```python\n# {}\n"]
)
def test_a_reply_can_hold_several_named_files(name):
    files = {"a.py": "def f(): return 0\n", "lib/b.py": "def f(): return 0\n"}
    reply = "".join(
        f"{name.format(file)}def f(): return {n}\n```\n" for n, file in enumerate(files, 1)
    )
    assert [text[-2] for text in read_files(reply, files, 0).values()] == ["1", "2"]
    edits = "".join(
        f"{file}\n" + edit("def f(): return 0", f"def f(): return {n}")
        for n, file in enumerate(files, 1)
    )
    assert [text[-2] for text in read_files(edits, files).values()] == ["1", "2"]


def test_a_loose_edit_must_still_name_one_place():
    start = "def f(x):\n    if x:\n        x += 1\n    x  += 1\n    return x"
    with pytest.raises(Unusable, match="more than once"):
        apply_edits(edit("x+=1", "x += 2"), start, "a.py")
    edited = apply_edits(edit("if x:\n\tx += 1", "if x:\n\tx += 2\nx *= 2"), start, "a.py")
    assert edited == start.replace("x += 1", "x += 2\n    x *= 2")


def test_helpers_and_their_constants_stay_and_imports_are_restored():
    code = "A = 2\nB = A + 1\ndef g(x):\n    return math.sqrt(B)\ndef f(x):\n    return g(x)"
    assert read(fenced(code), "import math\ndef f(x):\n    return x\n") == f"import math\n{code}\n"


@pytest.mark.parametrize(
    "reply",
    [
        fenced("int f(int x) {\n  return 2;\n}", "c")
        + fenced("int f(int x) {\n  return 7;\n}", "c++"),
        fenced(C.replace("return x", "return 2").replace("3", "4"), "c"),
        fenced(
            "const int N = 4;\nint f(int x) {\n  return 2;\n}\nint main() {\n  return f(N);\n}", "c"
        ),
    ],
)
def test_c(reply):
    assert read(reply, C, "a.c") == C.replace("return x", "return 2")


def test_an_indented_block_and_crlf_frozen_bytes():
    start = "def f(x):\r\n    # EVOLVE-BLOCK-START\r\n    y = x\r\n    # EVOLVE-BLOCK-END\r\n    return y\r\n"
    expected = start.replace("y = x\r\n", "y = 1\n    y += x\n")
    assert read(fenced("y = 1\ny += x"), start) == expected
    assert read(fenced("def f(x):\n    y = 1\n    y += x\n    return y"), start) == expected


@pytest.mark.parametrize(
    "markers", [["START"], ["END"], ["END", "START"], ["START", "START", "END"]]
)
def test_unpaired_markers_fail_at_the_start(tmp_path, markers):
    (tmp_path / "a.py").write_text("".join(f"# EVOLVE-BLOCK-{marker}\n" for marker in markers))
    with pytest.raises(TaskError, match="markers are on line 1"):
        read_program(tmp_path / "a.py")


def test_an_ambiguous_edit_is_rejected_and_insertions_follow_each_other():
    with pytest.raises(Unusable, match="more than once"):
        apply_edits(edit("a", "b"), "a\na")
    assert apply_edits(edit("a", "a\nb") + edit("b", "b\nc"), "a\nz") == "a\nb\nc\nz"


@pytest.mark.parametrize("seed", range(20))
def test_an_edit_changes_its_lines_and_no_others(seed):
    rng = Random(seed)
    lines = [f"{' ' * rng.randint(0, 4)}x = {n}{' ' * rng.randint(0, 2)}" for n in range(30)]
    first = rng.randrange(30)
    last = rng.randint(first + 1, 30)
    new = [f"y = {n}" for n in range(rng.randint(1, 3))]
    search = "\n".join(line.rstrip() + " " * rng.randint(0, 2) for line in lines[first:last])
    edited = apply_edits(edit(search, "\n".join(new)), "\n".join(lines))
    assert edited.split("\n") == lines[:first] + new + lines[last:]


@pytest.mark.parametrize(("start", "name"), [(PYTHON, "a.py"), (C, "a.c")])
def test_any_reply_is_unusable_or_leaves_the_frozen_parts_alone(start, name):
    rng, frame, usable = Random(0), Frame.all(start), 0
    parts = [
        *start.splitlines(),
        *edit("    return x", "    return 1").splitlines(),
        CODE,
        fenced(CODE),
    ]
    parts += ["```", "```python", "```c", "<think>", "</think>", '"""', "\0", "\r", "\f", "é", ""]
    for _ in range(1500):
        text = "\n".join(rng.choices(parts, k=rng.randint(0, 9)))
        try:
            program = read(text, start, name, cut_off=rng.random() < 0.2)
        except Unusable:
            continue
        usable += 1
        assert [(f.head, f.tail) for f in Frame.all(program)] == [
            (f.head, f.tail) for f in frame
        ], text
    assert usable > 100


def test_identity_ignores_comments_and_spacing_only():
    c = Language.of(Path("a.c")).canonical
    assert c("int f() { return 1; } // a") == c("/* b */\nint f( ) {\n  return 1;\n}\n")
    assert c('char *s = "a b";') != c('char *s = "a  b";')
    assert c('char *s = " ";') != c('char *s = "  ";')


@pytest.mark.parametrize(
    ("name", "one", "other"),
    [
        ("a.c", "#define N 1\n", "#define N 2\n"),
        ("a.c", "#define F(x) x\n", "#define F (x) x\n"),
        ("a.c", "#define N 1 // a\nint x;\n", "#define N 1 int x;\n"),
        ("a.c", "int k = i++ + j;", "int k = i + ++j;"),
        ("a.cpp", "int k = i - -j;", "int k = i--j;"),
        ("a.sql", "SELECT /*+ INDEX(a) */ 1", "SELECT /*+ FULL(a) */ 1"),
        ("a.go", "//go:noinline\nfunc f() {}", "func f() {}"),
        ("a.py", 'def f():\n    "Be brief."', 'def f():\n    "Be long."'),
        ("a.py", "x = 1", "x = 1.0"),
        ("a.py", "x = [[1], 2]", "x = [[1, 2]]"),
        ("a.py", "# coding: latin-1\nx = 'é'", "x = 'é'"),
        ("a.md", "a <!-- b -->", "a"),
    ],
)
def test_programs_that_can_behave_differently_are_no_duplicates(name, one, other):
    canonical = Language.of(Path(name)).canonical
    assert canonical(one) != canonical(other)


@pytest.mark.parametrize(
    "reply",
    [
        "Here is the code:\n" + fenced("return (x * 2);", "c") + "I inlined g(x).",
        fenced("return (x * 2);", "cpp"),
        "Here is the code:\nreturn (x * 2);\nIt doubles (as asked).",
        fenced("int f(int x) {\n  return (x * 2);\n}", "c"),
    ],
)
def test_prose_and_frozen_code_stay_out_of_a_c_block(reply):
    start = "/* About f,\n   at length. */\nint f(int x) {  // pure\n  // EVOLVE-BLOCK-START\n  return x;\n  // EVOLVE-BLOCK-END\n}\n"
    assert read(reply, start, "a.c") == start.replace("return x", "return (x * 2)")
    with pytest.raises(Unusable, match="no code"):
        read("Try sorting first (it helps).", start, "a.c")


def test_a_usage_snippet_does_not_beat_a_short_block():
    start = "def f(x):\n    # EVOLVE-BLOCK-START\n    y = x\n    # EVOLVE-BLOCK-END\n    return y\n"
    assert "y = 2 * x" in read(fenced("y = 2 * x") + fenced("print(f(3), f(4), f(5))"), start)


@pytest.mark.parametrize(
    "code",
    [
        "def g(x): return 2\nTABLE = [g(i) for i in range(9)]\ndef f(x): return TABLE[x]",
        "def f(x): return T[x]\ndef g(x): return 2\nN = 3; T = []\nfor i in range(N): T.append(g(i))",
        "def f(x): return f.n\nf.n = 2",
        "def f(x): return 1\nf = (lambda h: lambda x: 2 * h(x))(f)",
        "from __future__ import annotations\ndef f(x: Unknown): return math.floor(2.5)",
    ],
)
def test_a_block_keeps_what_the_program_needs(code):
    exec(read(fenced(code), "import math\ndef g(x): pass\ndef f(x): pass\n"), names := {})
    assert names["f"](1) == 2


def test_layout_counts_where_it_has_meaning():
    canonical = Language.of(Path("a.yaml")).canonical
    assert canonical("a:\n  b: 1\n") != canonical("a:\nb: 1\n")


TWO = "# EVOLVE-BLOCK-START\nA = 1\n# EVOLVE-BLOCK-END\nFROZEN = 2\ndef f():\n    # EVOLVE-BLOCK-START\n    return A\n    # EVOLVE-BLOCK-END\n"


def test_a_rewrite_changes_the_blocks_that_it_holds():
    assert read(fenced("A = 5"), TWO) == TWO.replace("A = 1", "A = 5")
    whole = fenced(TWO.replace("= 1", "= 5").replace("return A", "return -A").replace("2", "9"))
    assert read(whole, TWO, number=1) == TWO.replace("return A", "return -A").replace("= 1", "= 5")


def test_edits_reach_every_block_of_every_file_and_nothing_else():
    def apply(*edits):
        return read_files("".join(edits), {"a.py": TWO, "b.py": "B = 1"})

    assert apply(
        edit("A = 1", "A = 1\nC = 3"), edit("    return A", "    return C"), edit("B = 1", "B = 2")
    ) == {"a.py": TWO.replace("A = 1", "A = 1\nC = 3").replace("n A", "n C"), "b.py": "B = 2\n"}
    assert apply(edit("A = 1", "# EVOLVE-BLOCK-END\nA = 2"))["a.py"] == TWO.replace("= 1", "= 2")
    for reply in (
        edit("FROZEN = 2", "FROZEN = 3"),
        edit("A = 1", "\0"),
        edit("    return A", "    return A\ndef g(): pass"),
        fenced("A = 2"),
    ):
        with pytest.raises(Unusable):
            apply(reply, edit("B = 1", "B = 1\n\0\nB = 2") * ("\0" in reply))


def test_a_library_that_a_reply_forgot_is_imported():
    exec(read(fenced("def f(x):\n    return numpy.sqrt(math.floor(x))")), names := {})
    assert names["f"](4.5) == 2


@pytest.mark.parametrize(
    "value", ["x", "0", "x - 2 * y + max(x, y)", "x if y else 1", "[x, y * 2, 'é']", "[]", "-x"]
)
def test_every_stem_can_be_finished(value):
    formula = Formula.of(f"def f(x, y):\n    'é'  # é\n    return (\n        {value})")
    for seed in range(40):
        prefill = f"```python\n{formula.head}{formula.stem('x - y', seed % 2, True, Random(seed))}"
        exec(
            finished(
                prefill, Reply(0, 0, prefill + ("0" if prefill[-1].isdigit() else " y"), False)
            ),
            names := {},
        )
        assert names["f"](3, 4) is not None


@pytest.mark.parametrize(
    "block",
    [
        "x = 1",
        "def f():\n    return g()",
        "def f():\n    return",
        "def f():\n    return 'a'",
        "def f():\n    tour = g()\n    return tour",
    ],
)
def test_only_arithmetic_and_lists_are_formulas(block):
    assert Formula.of(block) is None


def test_a_cut_off_formula_loses_its_last_part():
    prefill = "```python\ndef f(x):\n    return [x,"
    assert finished(prefill, Reply(0, 0, prefill + " max(x, 2), x * 1", True)).endswith(
        "[x, max(x, 2), x]"
    )
    assert finished(prefill, Reply(0, 0, prefill + " x / 2, max(x, 2", True)).endswith("[x, x / 2]")
    with pytest.raises(Unusable, match="does not finish"):
        finished(prefill, Reply(0, 0, prefill + " max(x", True))
