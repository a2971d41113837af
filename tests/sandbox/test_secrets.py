"""Commands cannot read the user's credentials, except those that an install needs."""

from tests.support.world import task

NPMRC = "registry=https://npm.example.invalid/\n//npm.example.invalid/:_authToken=sesame-npm\n"


def test_credentials_are_hidden_unless_they_are_exposed(world, kind):
    stored = {
        ".ssh/work": "PRIVATE KEY",
        ".ssh/known_hosts": "hosts",
        ".aws/credentials": "aws",
        ".kube/config": "kube",
        ".cargo/credentials.toml": "cargo",
        ".npmrc": "npm",
        "dotfiles/hosts.yml": "gh",
        "spare/auth.json": "codex",
        "second/auth.json": "second",
        "third/.credentials.json": "third",
        ".claude/settings.json": "claude",
    }
    world.write({name: f"{text}\n" for name, text in stored.items()}, world.home)
    world.write({".server/token": "server\n"}, world.runs_dir)
    (world.home / ".config/gh").mkdir(parents=True)
    (world.home / ".config/gh/hosts.yml").symlink_to(world.home / "dotfiles/hosts.yml")
    world.env["CODEX_HOME"] = str(world.home / "spare")
    world.configure(
        """
        lanes.codex = { agent = "codex" }
        lanes.second = { agent = "codex", env = { CODEX_HOME = "~/second", A = "${UNSET}" } }
        lanes.third = { agent = "claude", env = { CLAUDE_CONFIG_DIR = "${HOME}/third" } }
        """
    )
    paths = [*(world.home / name for name in stored), world.runs_dir / ".server/token"]
    read = "(cat " + " ".join(f"'{path}'" for path in paths) + " || true) | xargs"

    run = world.submit(
        *("--setup", f'test "$({read})" = "hosts kube npm"'),
        *("--verify", f'test "$({read})" = "hosts kube npm"'),
        *("--expose", "~/.kube", "--max-rounds", 0, "--lane", "codex"),
        plan=[task("A")],
    )

    assert run["passed"]


def test_commands_get_settings_but_no_secrets(world, kind):
    world.env |= {"A_TOKEN": "sesame-token", "B_TOKEN": "wanted", "NPM_TOKEN": "sesame"}
    world.env["PIP_INDEX_URL"] = "https://me:sesame@pip.example.invalid/simple"
    world.write({".npmrc": NPMRC, ".bashrc": "export A_TOKEN=sesame-token\n"}, world.home)
    world.commit({".npmrc": "//other.example.invalid/:_authToken=${NPM_TOKEN}\n"})
    paths = '/proc/self/environ /proc/$PPID/environ ~/.npmrc ~/.bashrc "${NPM_CONFIG_USERCONFIG:-}"'
    look = f'cat {paths} >> "$SIGNALS/seen" || true'
    exposed = ("--expose", world.signals, "--expose", "env:B_*")

    run = world.submit("--setup", look, "--verify", look, *exposed, plan=[task("A")])

    seen = (world.signals / "seen").read_text(errors="replace").replace("\0", "\n").splitlines()
    assert [line for line in seen if "sesame" in line or line.startswith("A_TOKEN")] == []
    kept = {"B_TOKEN=wanted", "NPM_TOKEN=", "PIP_INDEX_URL=https://pip.example.invalid/simple"}
    assert kept | {"registry=https://npm.example.invalid/"} <= set(seen)
    assert "env:B_*" in world.cli("result", run.id)


def test_a_token_in_the_repositorys_git_settings_is_hidden(world, kind):
    world.git("clone", "-q", world.repo, inner := world.root / "inner")
    world.git("-c", "protocol.file.allow=always", "submodule", "-q", "add", inner, "sub")
    world.git("commit", "-qm", "Add a submodule")
    for folder in (".", "sub"):
        world.git("-C", folder, "remote", "add", "fork", "https://me:sesame@git.example.invalid/r")
    url = 'test "$(git remote get-url fork)" = https://git.example.invalid/r'
    tops = [f"{world.repo}/.git", ".git/borrowed"]
    configs = " ".join(f"{top}/config {top}/modules/sub/config" for top in tops)
    check = f"{url} && (cd sub && {url}) && git log -1 && ! grep -qs sesame {configs}"
    world.script(A=f"{url} && echo A > A.out")
    run = world.submit("--verify", check, "--max-rounds", 0, plan=[task("A")])
    assert (run["passed"], run.file("A.out")) == (True, "A")


def test_with_no_sandbox_nothing_is_withheld(world):
    world.env["A_TOKEN"] = "sesame"
    world.write({".npmrc": NPMRC}, world.home)
    check = 'grep "$A_TOKEN-npm" ~/.npmrc && test "$A_TOKEN"'
    assert world.submit("--no-sandbox", "--verify", check, plan=[task("A")])["passed"]


def test_install_has_the_logins_only_while_the_manifests_are_the_users(world, kind):
    world.env["NPM_TOKEN"] = "sesame-variable"
    world.write({".npmrc": NPMRC, ".netrc": "password sesame-netrc"}, world.home)
    world.commit({".gitignore": "node_modules/\n", "package.json": "{}\n"})
    world.script(A="echo '[]' > package.json")
    look = "(cat ~/.npmrc ~/.netrc || true; echo; env) | grep -c sesame || true"
    install = f'mkdir node_modules; echo "$(cat package.json) $({look})" >> "$SIGNALS/installs"'

    world.submit("--install", install, "--verify", "true", plan=[task("A")])

    assert set((world.signals / "installs").read_text().splitlines()) == {"{} 3", "[] 0"}
