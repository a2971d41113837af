"""Without overlays, a worktree gets copies of the dependencies, which use its own code."""

import base64
import hashlib
import os
import subprocess
import sys

import pytest

from kanban.sandbox.place import Place
from kanban.sandbox.plain import Plain
from tests.support.edits import everything_in
from tests.support.world import task


@pytest.fixture
def place(tmp_path):
    for name in ("project/node_modules", "worktree"):
        (tmp_path / name).mkdir(parents=True)
    project = tmp_path / "project"
    installed = {"node_modules": project / "node_modules"}
    return Place(
        tmp_path / "worktree", project, scratch=tmp_path / "scratch", dependencies=installed
    )


def test_a_python_environment_runs_the_worktrees_code_and_set_up_cannot_alter_it(world):
    world.commit({"src/pkg.py": "print('old')\n"})
    venv = world.repo / ".venv"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    (next(venv.glob("lib/*/site-packages")) / "pkg.pth").write_text(f"{world.repo}/src\n")
    world.write({".venv/bin/tool": f'#!/bin/sh\nexec "{venv}/bin/python" -Ic "import pkg"\n'})
    (venv / "bin/tool").chmod(0o755)
    before = everything_in(world.repo)
    world.script(A="""echo "print('new')" > src/pkg.py; .venv/bin/tool > seen""")
    setup = '. .venv/bin/activate; touch "$VIRTUAL_ENV/installed"'
    flags = "--no-sandbox", "--setup", setup, "--verify", ".venv/bin/tool | grep new"
    run = world.submit(*flags, "--max-rounds", 0, plan=[task("A")])
    assert (run.files(), run.file("seen")) == (["a.txt", "seen", "src/pkg.py"], "new")
    assert everything_in(world.repo) == before


def test_links_lead_to_the_worktree_or_to_where_they_did(place, tmp_path):
    links = {
        "a": "../packages/a",
        "b": place.project / "packages/b",
        "c": "../../library",
        "d": "e",
    }
    for name, aim in links.items():
        (place.project / "node_modules" / name).symlink_to(aim)
    Plain(place).prepare()
    copy = place.worktree / "node_modules"
    assert [(copy / name).resolve() for name in links] == [
        *(place.worktree / "packages/a", place.worktree / "packages/b"),
        *(tmp_path / "library", copy / "e"),
    ]


def test_a_copy_stays_until_its_source_is_another(place, tmp_path):
    Plain(place).prepare()
    (added := place.worktree / "node_modules/added").touch()
    Plain(place).prepare()
    assert added.exists()
    (tmp_path / "newer/pad").mkdir(parents=True)
    Plain(place._replace(dependencies={"node_modules": tmp_path / "newer"})).prepare()
    assert sorted(os.listdir(added.parent)) == [".gitignore", "pad"]


def test_variables_and_an_editable_install_elsewhere_point_at_the_worktree(place, tmp_path):
    venv = tmp_path / "env"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    (next(venv.glob("lib/*/site-packages")) / "pkg.pth").write_text(f"{place.project}/src\n")
    env = {"ROOT": str(place.project), "PATH": f"{place.project}/bin:{venv}/bin", "URL": "a://b"}
    assert Plain(place).agent_environment(env) == {
        "ROOT": str(place.worktree),
        "PATH": f"{place.worktree}/bin:{venv}/bin",
        "URL": "a://b",
        "PYTHONPATH": f"{place.worktree}/src",
    }


def test_poetrys_environment_becomes_the_worktrees_own(place, tmp_path, monkeypatch):
    digest = base64.urlsafe_b64encode(hashlib.sha256(bytes(place.project)).digest()).decode()[:8]
    monkeypatch.setenv("POETRY_CACHE_DIR", str(tmp_path))
    (place.project / "poetry.lock").touch()
    for name in (f"shop-{digest}-py3.11", "shop-anothers-py3.11"):
        (site := tmp_path / "virtualenvs" / name / "lib/python3.11/site-packages").mkdir(
            parents=True
        )
        (site / f"{name}.pth").write_text(f"{place.project}/src")
    Plain(place).prepare()
    [copy] = place.worktree.glob(".venv/lib/*/site-packages/*")
    assert digest in copy.name and copy.read_text() == f"{place.worktree}/src"


def test_nothing_is_copied_for_a_package_that_is_gone_or_is_now_a_link(place, tmp_path):
    (elsewhere := tmp_path / "elsewhere").mkdir()
    (place.worktree / "linked").symlink_to(elsewhere)
    source = place.project / "node_modules"
    folders = {"gone/node_modules": source, "linked/node_modules": source}
    Plain(place._replace(dependencies=folders)).prepare()
    assert (os.listdir(place.worktree), os.listdir(elsewhere)) == (["linked"], [])
