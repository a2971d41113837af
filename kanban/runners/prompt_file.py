"""Completing an agent's prompt with what is known only where it runs."""

import re
import shutil
from pathlib import Path
from string import Template

from msgspec.structs import replace

from kanban.agents.protocol import Agent, Call, Environment, Reach
from kanban.runners.attempt_spec import AttemptSpec, Observation
from kanban.store import inputs
from kanban.store.attempt_files import PROMPT, WHOLE_PROMPT
from kanban.system import files, log


class PromptFile:
    def __init__(self, directory: Path, spec: AttemptSpec) -> None:
        self.is_new_thread = False
        self._directory, self._spec = directory, spec
        self._additions: list[str] = []

    def add(self, topic: str, **values: str) -> None:
        self._additions.append(Template(self._spec.additions[topic]).substitute(values))

    def fit(self, call: Call, agent: Agent, env: Environment) -> Call:
        """Drop a thread that cannot be resumed here, and copy images to names that agents take."""
        if (self._directory / WHOLE_PROMPT).exists():
            self.is_new_thread = not (call.thread and agent.can_resume(call, env))
        if self.is_new_thread:
            call = replace(call, thread=None, images=self._spec.all_images)
        return replace(call, images=tuple(self._copy(*each) for each in enumerate(call.images, 1)))

    def write(self, reach: Reach | None) -> Path:
        """Add to the prompt, and return its file. Calling it again adds nothing twice."""
        if reach and (self.is_new_thread or not self._spec.knows_sandbox):
            topic = "no_shell" if reach == "no_shell" else "sandbox"
            self.add(topic, network=self._spec.additions[reach])
        source = self._directory / (WHOLE_PROMPT if self.is_new_thread else PROMPT)
        before = source.read_text(encoding="utf-8")
        parts = [before, *(text for text in self._additions if text not in before)]
        (prompt := self._directory / PROMPT).write_text("\n".join(parts), "utf-8", "replace")
        return prompt

    def has_arrived(self, agent: Agent, seen: Observation, env: Environment) -> bool:
        """For an agent that was ended before its model replied: whether it kept the prompt."""
        resumed = None if seen.is_new_thread else self._spec.call and self._spec.call.thread
        if thread := (seen.digest and seen.digest.thread_id) or resumed:
            with log.logged(f"Reading the thread {thread}", OSError):
                return agent.has_prompt(thread, files.head(self._directory / PROMPT, 2**20), env)
        return False

    def _copy(self, number: int, image: Path) -> Path:
        """Agents go by the suffix, and some split a name at commas or spaces."""
        stem = re.sub(r"[^\w-]+", "-", image.stem, flags=re.ASCII)[:40]
        copy = self._directory / f"image-{number}-{stem}.{inputs.image_format(image)}"
        return shutil.copyfile(image, copy)
