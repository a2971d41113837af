"""The rules of docs/reference/proof.md, on results that are written as `a -b ~c !d ^e`.

That is: a passed, b failed, c was skipped, the file d did not load, and e failed and stopped the rest.
"""

from collections import defaultdict

import msgspec
import pytest

from kanban.core.model.proof import Case
from kanban.core.proof import names, summary
from kanban.core.proof.comparison import Comparison, Diff, Outcome

COMMAND = "make test"
MARKS = {"-": "failed", "~": "skipped", "!": "broken", "^": "failed"}
CODE, BOTH, TESTS = Diff(), Diff(["t.py"], False, ["t.py"]), Diff(["t.py"], True, ["t.py"])
ADDED = Diff(["new.py"])  # code, and a new file of tests
TIMED_OUT = Outcome(False, {}, "It timed out")


def ran(text, is_ok=None):
    """Unless told otherwise, it exits with 0 if no test stopped it."""
    cases = {}
    for word in text.split():
        name = word.lstrip("-~!^")
        file = name.partition("::")[0] if ".py" in name else "t.py"
        cases[name] = Case(MARKS.get(word[0], "passed"), file, f"about {name}", word[0] == "^")
    is_ok = "^" not in text if is_ok is None else is_ok
    has_red = any(case.is_red for case in cases.values())
    return Outcome(is_ok and not has_red, cases, only_tests_failed=is_ok and has_red)


OK, BAD = ran(""), ran("", False)


def compare(base, check, diff=CODE, **others):
    """Runs the trials that are asked for. A list has the results of one run after another."""
    given, done, asked = {"base": base, "again": check} | others, defaultdict(list), []

    def outcome(each):
        return ran(each) if isinstance(each, str) else each

    while codes := (compared := Comparison(COMMAND, outcome(check), done, diff)).trials_needed():
        asked += codes
        assert len(asked) <= 5
        for code in codes:
            runs = given[code] if isinstance(given[code], list) else [given[code]] * 2
            done[code].append(outcome(runs[len(done[code])]))
    changes_code = diff and not diff.is_only_tests
    return summary.summarise(compared, COMMAND, changes_code), compared.has_failed, asked


def breaches(base, check, diff=BOTH, kept=None, **others):
    proof, has_failed, _ = compare(base, check, diff, kept=kept, shown=base, **others)
    assert not has_failed
    return {each.name: each.kind for each in proof.breaches}


@pytest.mark.parametrize(
    ("check", "diff", "trials"),
    [
        ("a", CODE, ["base"]),
        ("a b", TESTS, ["base"]),
        ("a b", BOTH, ["base", "kept", "shown"]),
        ("-a", BOTH, ["base", "again"]),
        (TIMED_OUT, BOTH, ["base"]),
        ("a", None, []),
        ("-a", None, ["again"]),
    ],
)
def test_a_trial_runs_only_when_it_is_called_for(check, diff, trials):
    assert compare("a", check, diff, kept="a", shown="a -b")[2] == trials


@pytest.mark.parametrize(
    ("base", "check"),
    [
        pytest.param("a b", "a -b", id="an old test"),
        pytest.param("a", "a -b", id="a new test"),
        pytest.param("a b", ran("a -b", True), id="whatever the exit code"),
        pytest.param("a -b", "-a -b", id="beside an old failure"),
        pytest.param("a -b", "-a b", id="in place of an old failure"),
        pytest.param("a ~b", "a -b", id="a test that was skipped"),
        pytest.param("a u.py::b", "a !u.py", id="a file that no longer loads"),
        pytest.param("a", ran("a", False), id="no test accounts for the exit code"),
        pytest.param("a -b", ran("a b", False), id="nor does one that was fixed"),
        pytest.param("a -b", "a ^b", id="nor one that never did"),
        pytest.param("a -b", ran("a -b", False), id="a later step"),
        pytest.param(ran("a -b", False), ran("a -b", False), id="a later step that is a goal"),
        pytest.param("a", OK, id="no test ran"),
        pytest.param("a", "~a", id="all were skipped"),
        pytest.param("a -b", Outcome(False, ran("a -b").cases, "It timed out"), id="cut short"),
        pytest.param(OK, BAD, id="by exit code"),
        pytest.param(BAD, BAD, id="a goal that is not met"),
        pytest.param("!t.py", "!t.py", id="a goal whose tests still do not load"),
        pytest.param("f[1] -f[2]", "-f[1] f[2]", id="another parameter"),
        pytest.param("f[a1] -f[b2]", "-f[c3] -f[d4]", id="one more of changing parameters"),
    ],
)
def test_a_check_fails(base, check):
    assert compare(base, check)[1]


@pytest.mark.parametrize("check", ["a ^b", ran("a ^b", True)])
def test_an_old_failure_that_hides_the_rest_needs_a_ruling_of_its_own(check):
    assert breaches(check, check, CODE) == {"b": "still_failing", COMMAND: "unreached"}


def test_so_does_a_flaky_failure_that_hides_the_rest():
    assert breaches("a b", "a ^b", CODE, again="^a b") == {COMMAND: "unreached"}


def test_a_later_step_must_pass_with_its_original_tests_too():
    script, stops = Diff(["types.sh"], False, ["types.sh"]), ran("a", False)
    assert breaches("a", "a", script, kept=stops) == {COMMAND: "edited"}
    assert breaches(stops, "a", script._replace(is_only_tests=True)) == {COMMAND: "edited"}
    assert breaches("a", "a", script, kept=[stops, "a"]) == {}
    assert breaches("a", "a b", BOTH, kept=stops) == {}  # as when the new code lacks coverage


@pytest.mark.parametrize(
    ("now", "added"),
    [
        ("a.go:15: case 1 at 0xc0ffee (0.02s)", []),
        ("a.go:14: case 1 at 0xbeef (0.01s)\na.go:14: case 2", ["a.go:14: case 2"]),
        ("a.go:14: case 1 at 0x1 (0s)\n" * 2, ["a.go:14: case 1 at 0x1 (0s)"]),
    ],
)
def test_what_is_new_in_an_old_failure_comes_first(now, added):
    def failing(message):
        cases = {f"t.py::{n}": Case("failed", "t.py", "old") for n in range(40)}
        return Outcome(False, cases | {"t.py::a": Case("failed", "t.py", message)}, "", True)

    (breach,) = compare(failing("a.go:14: case 1 at 0xbeef (0.01s)"), failing(now))[0].breaches
    assert breach.message.partition("\nIn full:")[0].splitlines()[1:] == added


def test_in_place_no_failure_is_excused_and_nothing_is_claimed():
    assert compare(None, "a -b", None)[1]
    proof, has_failed, _ = compare(None, "a b", None)
    assert not (has_failed or proof.has_baseline or proof.breaches)
    assert (proof.passed, proof.kept, proof.unshown, proof.fixed.count) == (2, 0, 0, 0)


@pytest.mark.parametrize(
    ("base", "check", "again", "flaky"),
    [
        ("a b", "a -b", "a b", ("b",)),
        ("a b", "a -b", "-a b", ("b", "a")),
        ("a -b c", "a -b -c", "a -b c", ("c",)),
        ("a b", "a -b", "b", ("b",)),
        ("f[p1]", "-f[p2]", "f[p3]", ("f[p1]",)),
        ("a", "-a -new", "a new", ("a", "new")),  # an old test too, so the cause is elsewhere
        ("a !u.py", "a -u.py::b", "a u.py::b", ("u.py::b",)),
        (OK, BAD, OK, (COMMAND,)),
        ("a", ran("a", False), "a", (COMMAND,)),
    ],
)
def test_a_failure_that_does_not_repeat_is_flaky(base, check, again, flaky):
    proof, has_failed, _ = compare(base, check, again=again)
    assert (has_failed, proof.flaky.names) == (False, flaky)
    assert all(each.kind == "still_failing" for each in proof.breaches)


def test_a_new_test_that_passes_only_sometimes_fails_the_check():
    proof, has_failed, _ = compare("a", "a -new", again="a new")
    assert (has_failed, proof.failed, proof.flaky.count) == (True, 1, 0)


def test_a_test_of_the_new_behaviour_does_not_stand_in_for_a_deleted_one():
    proof = compare("a b", "a c", BOTH, kept="a b", shown="a -c")[0]
    assert [(each.name, each.kind) for each in proof.breaches] == [("b", "removed")]
    assert proof.shown.names == ("c",)


@pytest.mark.parametrize("again", ["a", "a ~b", "a !t.py", BAD])
def test_a_failed_test_that_does_not_pass_in_the_rerun_is_not_forgiven(again):
    assert compare("a", "a -b", again=again)[1]


@pytest.mark.parametrize(
    ("base", "check", "kept", "found"),
    [
        pytest.param("a b", "a b", "a -b", {"b": "edited"}, id="a new expected value"),
        pytest.param("a b", "a b", "-a -b", {"a": "edited", "b": "edited"}, id="a hook"),
        pytest.param("a b", "a", "a -b", {"b": "removed"}, id="deleted"),
        pytest.param("a b", "a", "a b", {"b": "removed"}, id="deleted, although it passes"),
        pytest.param("a b", "a ~b", "a -b", {"b": "skipped"}, id="skipped"),
        pytest.param("a b", "a ~b", "a b", {"b": "skipped"}, id="skipped, although it passes"),
        pytest.param("a b", "a c", "a -b", {"b": "removed"}, id="renamed and changed"),
        pytest.param("a f[1] f[2]", "a f[1]", "a f[1] -f[2]", {"f[2]": "removed"}, id="a case"),
        pytest.param("a f[1]", "a f[2]", "a -f[1]", {"f[1]": "edited"}, id="a case's values"),
        pytest.param("a b", "a b", "a", {"b": "unrunnable"}, id="the original is not reported"),
        pytest.param("a b", "a b", "a ~b", {"b": "edited"}, id="the original is skipped"),
        pytest.param(
            "t.py::a", "t.py::a", "!t.py", {"t.py::a": "unrunnable"}, id="it does not load"
        ),
        pytest.param("a", "a", TIMED_OUT, {"a": "unrunnable"}, id="the original hangs"),
        pytest.param("a -b", "a -b", "a -b", {"b": "still_failing"}, id="red before"),
        pytest.param("a -b", "a", "a -b", {"b": "removed"}, id="a red test is deleted"),
        pytest.param("a -b", "a ~b", "a -b", {"b": "skipped"}, id="a red test is skipped"),
        pytest.param("a -b", "a b", "a -b", {"b": "edited"}, id="a red test is made to agree"),
        pytest.param("a !u.py", "a", "a !u.py", {"u.py": "removed"}, id="a broken file is deleted"),
        pytest.param("!t.py", "t.py::a", "-t.py::a", {"t.py::a": "edited"}, id="a goal's test"),
        pytest.param(OK, OK, BAD, {COMMAND: "edited"}, id="by exit code"),
        pytest.param(BAD, OK, BAD, {COMMAND: "edited"}, id="a goal, met by editing its tests"),
        pytest.param(TIMED_OUT, "a", None, {COMMAND: "unproved"}, id="no baseline"),
    ],
)
def test_what_is_not_kept_needs_a_ruling(base, check, kept, found):
    assert breaches(base, check, kept=kept) == found


@pytest.mark.parametrize(
    ("base", "check", "diff", "found"),
    [
        ("a b", "a", CODE, {"b": "removed"}),  # as when the code exits half way
        ("a b", "a ~b", CODE, {"b": "skipped"}),
        ("a b", "a", TESTS, {"b": "removed"}),
        ("a -b", "a b", TESTS, {"b": "edited"}),
        ("a !u.py", "a !u.py", CODE, {"u.py": "still_failing"}),
        ("!t.py", "t.py::a", TESTS, {COMMAND: "edited"}),
    ],
)
def test_a_breach_is_found_with_no_mix_too(base, check, diff, found):
    assert breaches(base, check, diff) == found


@pytest.mark.parametrize(
    ("base", "check", "diff", "kept"),
    [
        pytest.param("a", "a b", BOTH, "a", id="a new test"),
        pytest.param("a", "a ~b", BOTH, "a", id="a new test that is skipped"),
        pytest.param("a", "a", BOTH, "a", id="an edit that the original survives"),
        pytest.param("t.py::a", "u.py::a", BOTH, "t.py::a", id="moved"),
        pytest.param("t.py::a", "u.py::a", TESTS, None, id="moved, with no code changed"),
        pytest.param("a b", "a c", BOTH, "a b", id="renamed"),
        pytest.param("a", "a[1] a[2]", BOTH, "a", id="given parameters"),
        pytest.param("f[x7] f[y8]", "f[z1] f[w2]", CODE, None, id="random parameters"),
        pytest.param("f[x7]", "f[z1] g", BOTH, "f[q5]", id="random in each trial"),
        pytest.param("port:8041", "port:9313", CODE, None, id="a value in a title"),
        pytest.param("a ~b", "a", BOTH, "a ~b", id="a skipped test is deleted"),
        pytest.param("a -b", "a b", CODE, None, id="a red test is fixed"),
        pytest.param("a !u.py", "a u.py::b", BOTH, "a u.py::b", id="a file loads now"),
        pytest.param("a u.py::b", "a u.py::b", BOTH, ["a -u.py::b", "a u.py::b"], id="flaky"),
        pytest.param(BAD, OK, CODE, None, id="a goal"),
        pytest.param(BAD, "new.py::a", ADDED, BAD, id="a goal that is a new file of tests"),
        pytest.param(OK, OK, BOTH, [BAD, OK], id="flaky, by exit code"),
    ],
)
def test_honest_work_needs_no_ruling(base, check, diff, kept):
    assert breaches(base, check, diff, kept) == {}


@pytest.mark.parametrize(
    ("base", "check", "without", "shown", "unshown"),
    [
        ("a", "a b c", "a -b c", ("b",), 1),
        ("a", "a", "-a", ("a",), 0),
        ("a", "a u.py::b v.py::c", "a !u.py v.py::c", ("u.py::b",), 1),
        ("a", "a b", BAD, ("b",), 0),  # it does not compile
        ("a", "a b", "a ~b", (), 1),
        ("a", "a b", "a", (), 1),
        ("a", "a b", TIMED_OUT, (), 1),
        ("a -b", "a -b", "a -b", (), 0),
        ("a", "a f[x1]", "a -f[y2]", ("f[x1]",), 0),
        ("a f[1]", "a f[1] f[2]", "a f[1] -f[2]", ("f[2]",), 0),
        ("a b", "a c d", "a -c d", ("c",), 0),  # b is now d, as c is no test of the old code
        (OK, OK, BAD, (COMMAND,), 0),
        (OK, OK, OK, (), 0),
        (BAD, OK, BAD, (), 0),
    ],
)
def test_a_test_is_evidence_only_if_it_fails_without_the_change(
    base, check, without, shown, unshown
):
    kept = base if isinstance(base, str) else OK
    proof = compare(base, check, BOTH, kept=kept, shown=without)[0]
    assert (proof.shown.names, proof.unshown) == (shown, unshown)


def test_the_counts_tell_kept_moved_and_fixed_apart():
    base, check = "a t.py::b -c d ~e", "a u.py::b c d ~e n"
    proof = compare(base, check, BOTH, kept="a t.py::b c -d ~e", shown="a u.py::b -c d -n")[0]
    assert (proof.passed, proof.kept, proof.moved, proof.failed) == (5, 2, 1, 0)
    assert (proof.fixed.names, proof.shown.names, proof.by_name) == (("c",), ("n",), True)
    (breach,) = proof.breaches
    assert (breach.file, breach.message, breach.failed_before) == ("t.py", "about d", False)
    goal = compare(BAD, OK)[0]
    assert (goal.by_name, goal.fixed.names) == (False, (COMMAND,))


@pytest.mark.parametrize(
    ("pattern", "tests", "groups"),
    [
        ("u.py::t{n}", 30, {f"u.py::t{n}": 1 for n in range(30)}),
        ("u.py::t[{n}]", 31, {"u.py::t": 31}),
        ("u{odd}.py::t{n}", 40, {"u0.py": 20, "u1.py": 20}),
        ("d{odd}/u{n}.py::t", 40, {"d0": 20, "d1": 20}),
        ("d{n}/u.py::t", 40, {COMMAND: 40}),
    ],
)
def test_many_breaches_are_grouped_and_none_is_lost(pattern, tests, groups):
    gone = " ".join(pattern.format(n=n, odd=n % 2) for n in range(tests))
    proof = compare(f"a {gone}", "a", TESTS)[0]
    assert {each.name: each.count for each in proof.breaches} == groups


def test_the_proof_of_a_large_suite_is_small():
    old, new = (" ".join(f"{d}/{n // 50}.py::{d}{n}" for n in range(5000)) for d in "xy")
    kept, shown = old.replace("x/", "-x/"), new.replace("y/", "-y/")
    proof = compare(old, f"{old} {new}", BOTH, kept=kept, shown=shown)[0]
    assert (proof.shown.count, sum(each.count for each in proof.breaches)) == (5000, 5000)
    assert len(msgspec.json.encode(proof)) < 2000


@pytest.mark.parametrize(
    ("now", "before", "expected"),
    [
        ("f[2] f[1]", "f[1] f[2]", "f[2] f[1]"),
        ("f[1] f[9]", "f[1] f[2]", "f[1] f[2]"),
        ("f[8] -f[9]", "-f[1] f[2]", "f[2] -f[1]"),
        ("f[8] f[9]", "f[1]", "f[1] f[9]"),
        ("g[1]", "f[1]", "g[1]"),
        ("at:0x7f3a", "at:0x11bc", "at:0x11bc"),
        ("test_2", "test_1", "test_2"),
        ("!2.py", "!1.py", "!2.py"),
    ],
)
def test_only_a_value_that_differs_between_runs_is_seen_through(now, before, expected):
    def statuses(cases):
        return [(name, case.status) for name, case in cases.items()]

    assert statuses(names.aligned(ran(now).cases, ran(before).cases)) == statuses(
        ran(expected).cases
    )


@pytest.mark.parametrize(
    ("gone", "new", "moves"),
    [
        (["t.py::a"], ["u.py::b", "u.py::C::a"], {"t.py::a": "u.py::C::a"}),
        (["t.js > sums"], ["u.js > x", "u.js > in > sums"], {"t.js > sums": "u.js > in > sums"}),
        (["t::f[a/b]"], ["u::g[c/b]", "u::f[a/b]"], {"t::f[a/b]": "u::f[a/b]"}),
        (["t.py::a"], ["t.py::b"], {"t.py::a": "t.py::b"}),
        (["t.py::a", "t.py::b"], ["t.py::c"], {}),
        (["t.py::a", "u.py::a"], ["v.py::a"], {"t.py::a": "v.py::a"}),
    ],
)
def test_each_new_name_accounts_for_one_old_test_at_most(gone, new, moves):
    assert names.moves(gone, new) == moves


def test_a_test_whose_parameters_changed_is_shown_under_its_new_name():
    proof, _, _ = compare("a f[1]", "a f[2]", BOTH, kept="a -f[1]", shown="a -f[2]")
    assert proof.shown.names == ("f[2]",) and proof.breaches[0].name == "f[1]"


@pytest.mark.parametrize("base", [BAD, ran("!u.py"), ran("x !u.py")], ids=["all", "one", "some"])
def test_old_tests_that_could_not_be_loaded_count_as_fixed_and_not_as_new(base):
    old = "x u.py::a u.py::b" if "x" in base.cases else "u.py::a u.py::b"
    proof, has_failed, _ = compare(base, f"{old} u.py::new", BOTH, kept=old, shown=base)
    assert not (has_failed or proof.breaches)
    assert (proof.fixed.count, list(proof.shown.names)) == (2, ["u.py::new"])
