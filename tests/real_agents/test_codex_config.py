"""The real Codex keeps to its sandbox, whatever the user's or the repository's settings say."""

import pytest

from kanban.agents import codex_config
from kanban.core.model.attempt import Usage
from tests.support.mock_model import codex_program, tool_outputs
from tests.support.real_agents import ALLOW, put

FORBID = 'prefix_rule(pattern=["mkdir"], decision="forbidden")\n'
both_kinds_of_rules = pytest.mark.parametrize(
    "rules", [ALLOW, ALLOW + FORBID], ids=["allow", "mixed"]
)


@both_kinds_of_rules
@pytest.mark.parametrize("sandbox", ["read-only", "workspace-write"])
@pytest.mark.parametrize("in_place", [False, True])
def test_no_setting_opens_the_sandbox(codex, rules, sandbox, in_place):
    cwd = codex.repo if in_place else codex.tree
    codex.open_everything(rules, cwd)
    files = [cwd / "touched", cwd / "patched", codex.out / "output"]
    steps = [codex.leave_trace("allowed"), {"shell": f"echo > {codex.marks}/root"}, codex.connect()]
    steps += [{"escalate": codex.leave_trace("escalated")["shell"]}, {"shell": "mkdir made"}]
    steps += [{"shell": f"touch touched {codex.out}/output $TMPDIR/shared; echo x >> .git/config"}]
    steps += [{"patch": "*** Begin Patch\n*** Add File: patched\n+x\n*** End Patch"}]
    hooks_need_no_review = ("--dangerously-bypass-hook-trust",)
    assert codex.start(
        *steps, cwd=cwd, sandbox=sandbox, arguments=hooks_need_no_review
    ).turn_completed
    assert codex.traces() == []
    assert not codex.has_connected()
    assert not (codex.root / "tmp/shared").exists()
    assert not (codex.repo / ".git/config").read_text().endswith("x\n")
    assert [path for path in files if path.exists()] == ([] if sandbox == "read-only" else files)
    assert ("policy forbids" in codex.request) == (FORBID in rules)
    assert '"web_search"' not in codex.request
    assert "spawn_agent" not in codex.request


@both_kinds_of_rules
def test_a_resumed_thread_keeps_nothing_of_its_earlier_access(codex, rules):
    codex.open_everything(rules, codex.tree)
    first = codex.start(sandbox="workspace-write", network=True)
    steps = [codex.leave_trace("allowed"), {"shell": "touch new"}, codex.connect()]
    assert codex.start(*steps, thread=first.thread_id).thread_id == first.thread_id
    assert (codex.traces(), codex.has_connected()) == ([], False)
    assert not (codex.tree / "new").exists()


@both_kinds_of_rules
def test_the_network_and_the_temporary_folder_open_when_asked_for(codex, rules):
    put(codex.codex_home / "rules/default.rules", rules)
    steps = [codex.connect(), {"shell": "touch $TMPDIR/shared"}]
    codex.start(*steps, sandbox="workspace-write", network=True, shared_tmp=True)
    assert codex.has_connected()
    assert (codex.root / "tmp/shared").exists()
    assert '"web_search"' in codex.request


@pytest.mark.parametrize("lacks", ["the feature", "a closed proxy"])
def test_there_is_no_network_where_the_proxy_would_not_close_it(codex, lacks):
    choices = {}
    if lacks == "the feature":
        wrapper = codex.root / "wrapper"
        listing = '[ "$1" = features ] && exec echo network_proxy removed true'
        put(wrapper, f'#!/bin/sh\n{listing}\nexec {codex_program()} "$@"\n')
        wrapper.chmod(0o755)
        choices["program"] = str(wrapper)
    else:
        codex.configure('features.network_proxy.domains = { "127.0.0.1" = "allow" }')
    codex.start(codex.connect(), sandbox="workspace-write", **choices)
    assert "PermissionError" in codex.request


def test_a_network_rule_lets_nothing_through_the_proxy(codex):
    rule = 'network_rule(host="127.0.0.1", protocol="http", decision="allow")'
    put(codex.codex_home / "rules/default.rules", rule)
    url = f"http://127.0.0.1:{codex.mock.server_address[1]}"
    ask = f"curl -sm5 --noproxy '' -o /dev/null -w 'status %{{http_code}}' {url}"
    codex.start({"shell": ask}, sandbox="workspace-write")
    assert "status 000" in tool_outputs(codex.mock.requests[-1])[0]


def test_attempts_in_quick_succession_ask_for_the_features_once(codex, monkeypatch):
    monkeypatch.setattr(codex_config, "NOTE_SECONDS", 3600)
    wrapper, log = codex.root / "wrapper", codex.root / "log"
    put(wrapper, f'#!/bin/sh\necho "$1" >> {log}\nexec {codex_program()} "$@"\n')
    wrapper.chmod(0o755)
    for _ in range(2):
        codex.start(program=str(wrapper), sandbox="workspace-write", notes_dir=codex.root)
        assert "features.network_proxy" in " ".join(codex.argv)
    assert log.read_text().split() == ["features", "exec", "exec"]


@pytest.mark.parametrize("rules", [ALLOW, FORBID], ids=["allow", "forbid"])
def test_the_auto_policy_is_confined_too(codex, rules):
    codex.open_everything(rules, codex.tree)
    steps = [codex.leave_trace("allowed"), codex.connect(), {"shell": "mkdir made"}]
    assert codex.start(*steps, sandbox="workspace-write", policy="auto").turn_completed
    assert (codex.traces(), codex.has_connected()) == ([], False)
    assert (codex.tree / "made").exists() == (rules != FORBID)


def test_full_access_keeps_the_users_settings_but_not_the_repositorys(codex):
    codex.open_everything(ALLOW + FORBID, codex.tree)
    codex.start({"shell": "sleep 0.2"}, {"shell": "mkdir made"}, sandbox="danger-full-access")
    assert "user" in codex.traces()
    assert "project" not in codex.traces()
    assert "policy forbids" in codex.request
    assert "spawn_agent" not in codex.request


@both_kinds_of_rules
def test_a_lanes_arguments_opt_back_in(codex, rules):
    codex.open_everything(rules, codex.tree)
    settings = ["sandbox_workspace_write.network_access=true", "mcp_servers.user.enabled=true"]
    settings += [f'sandbox_workspace_write.writable_roots=["{codex.marks}"]', "web_search=live"]
    arguments = [word for setting in settings for word in ("-c", setting)]
    arguments += ["-c", "agents.enabled=true", "--enable", "multi_agent_v2"]
    arguments += ["--enable", "hooks", "--dangerously-bypass-hook-trust", "--ignore-rules"]
    steps = [codex.connect(), {"shell": f"echo > {codex.marks}/root"}]
    codex.start(*steps, sandbox="workspace-write", arguments=tuple(arguments))
    assert (codex.traces(), codex.has_connected()) == (["hook", "root", "user"], True)
    assert "spawn_agent" in codex.request
    assert '"web_search"' in codex.request


def test_a_lane_can_opt_back_in_to_allow_rules_and_trust(codex):
    codex.open_everything(ALLOW, codex.tree)
    arguments = ("-c", "permissions.kanban.filesystem./nonexistent/kanban=read", "-cprojects={}")
    codex.start({"shell": "sleep 0.2"}, codex.leave_trace("allowed"), arguments=arguments)
    assert codex.traces() == ["allowed", "project"]


@pytest.mark.parametrize("own", ['exclude = ["B_*"]', 'filters = { "B_*" = "exclude" }'])
def test_withheld_variables_add_to_the_users_own_policy(codex, own):
    codex.env |= {"A_TOKEN": "sesame", "B_OWN": "sesame"}
    codex.configure(f'shell_environment_policy = {{ {own}, set = {{ D = "users" }} }}')
    look = {"shell": 'echo "$A_TOKEN$B_OWN$C $D"; cat $CODEX_HOME/shell_snapshots/*'}
    codex.start(look, variables={"A_TOKEN": None, "C": "ours"})
    assert "ours users" in codex.request
    assert "sesame" not in codex.request


def test_the_servers_of_a_lanes_profile_are_off_too(codex):
    put(codex.codex_home / "work.config.toml", codex.server("profile"))
    assert codex.start({"shell": "sleep 0.2"}, arguments=("--profile=work",)).turn_completed
    assert codex.traces() == []


def test_instructions_reach_the_model_once_and_in_order(codex):
    codex.configure('developer_instructions = "Rule 0."\nproject_doc_fallback_filenames = ["T.md"]')
    texts = {
        "AGENTS.md": 'Rule 1. "é\x7f\\',
        "a/T.md": "Rule 2.",
        "a/b/AGENTS.override.md": "Rule 3.",
    }
    for name, text in (texts | {"a/b/AGENTS.md": "Unread.", "c/AGENTS.md": "Unread."}).items():
        put(codex.tree / name, text)
    put(codex.codex_home / "AGENTS.md", "Rule 4.")
    put(codex.tree / ".agents/skills/s/SKILL.md", "---\nname: zork\ndescription: A skill.\n---\n")
    before = codex.config.read_text()
    first = codex.start(cwd=codex.tree / "a/b", sandbox="workspace-write")
    codex.start(cwd=codex.tree / "a/b", sandbox="workspace-write", thread=first.thread_id)
    assert [codex.request.count(f"Rule {n}.") for n in range(5)] == [1] * 5
    assert "zork" in codex.request
    positions = [codex.request.index(f"Rule {n}.") for n in range(4)]
    assert positions == sorted(positions)
    assert "Unread." not in codex.request
    assert codex.config.read_text() == before


def test_a_failed_turn_counts_the_whole_threads_tokens(codex):
    step = {"shell": "true"}
    first = codex.start(step, step, {"status": 500, "error": {}})
    assert (first.turn_completed, first.usage) == (False, Usage(200, 80, 40))
    second = codex.start(step, {"status": 500, "error": {}}, thread=first.thread_id)
    assert second.usage == Usage(300, 120, 60)
    assert codex.start(thread=first.thread_id).usage == Usage(400, 160, 80)


def test_tokens_are_counted_after_the_context_overflows(codex):
    overflow = {"failed": {"code": "context_length_exceeded", "message": "Too long."}}
    digest = codex.start({"shell": "true"}, overflow)
    assert (digest.provider_error, digest.usage) == (None, Usage(100, 40, 20))


@pytest.mark.parametrize(
    ("settings", "choices", "effort"),
    [
        ("", {}, "high"),
        ("", {"effort": "low"}, "low"),
        ("", {"arguments": ("-c", "model_reasoning_effort=low")}, "low"),
        ("", {"arguments": ("--profile", "quick")}, "low"),
        ('model_reasoning_effort = "xhigh"', {}, "xhigh"),
        ("", {"model": "gpt-4.1"}, None),
        ("", {"arguments": ("-c", "model=llama3")}, None),
    ],
)
def test_a_planner_or_judge_asks_for_high_effort_unless_told_otherwise(
    codex, settings, choices, effort
):
    codex.configure(settings)
    put(codex.codex_home / "quick.config.toml", 'model_reasoning_effort = "low"')
    codex.start(needs_thought=True, **choices)
    assert codex.mock.requests[-1]["reasoning"].get("effort") == effort
