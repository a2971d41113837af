"""A running server, and a browser on it."""

import json
import shutil
import socket
import statistics
import subprocess
import time
from contextlib import contextmanager, suppress
from urllib.request import ProxyHandler, Request, build_opener

import psutil
from playwright.sync_api import sync_playwright

from kanban.operations import control
from kanban.operations.caller import Caller
from kanban.store.index import Index
from tests.support.world import wait_for

TOKEN = "benchmark"
SEEN = """label => { window.seen = new Promise(done => new MutationObserver(() => {
    if (document.body.textContent.includes(label)) done(Date.now());
}).observe(document.body, { subtree: true, childList: true, characterData: true })) }"""
SCROLL = """async () => {
    const times = [];
    for (let frame = 0; frame < 300; frame++) {
        scrollBy(0, 120);
        times.push(await new Promise(requestAnimationFrame));
    }
    return times.slice(1).map((time, index) => time - times[index]);
}"""


class Served:
    def __init__(self, bench, runs):
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        self.url, self.runs = f"http://127.0.0.1:{port}/", runs
        argv = [
            *bench.command,
            "serve",
            "--host",
            "127.0.0.1",
            "--port",
            str(port),
            "--runs-dir",
            runs,
        ]
        env = bench.env | {"KANBAN_TOKEN": TOKEN}
        self.process = psutil.Popen(argv, env=env, cwd=bench.repo, stdout=subprocess.DEVNULL)

    def __enter__(self):
        def is_up():
            with suppress(OSError):
                return self.time("health")

        wait_for(is_up)
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    def time(self, path):
        return self._ask(path, None)[0]

    def post(self, path, body):
        took, data = self._ask(path, json.dumps(body).encode())
        return took, json.loads(data)

    def _ask(self, path, data):
        request = Request(f"{self.url}api/{path}", data, {"Authorization": f"Bearer {TOKEN}"})
        opener, began = build_opener(ProxyHandler({})), time.perf_counter()
        with opener.open(request) as response:
            answer = response.read()
        return time.perf_counter() - began, answer

    def idle_share(self, seconds=20):
        time.sleep(2)
        return self.process.cpu_percent(seconds) / 100

    @contextmanager
    def page(self):
        with sync_playwright() as playwright:
            quiet = ["--disable-background-networking"]
            browser = playwright.chromium.launch(
                executable_path=shutil.which("chromium"), args=quiet
            )
            page = browser.new_page()
            page.goto(f"{self.url}?token={TOKEN}")
            page.wait_for_selector(".card")
            yield page

    def news_delay(self, page, run_id, number):
        """From before another process commits a change until the page holds it."""
        time.sleep(0.2 + number / 97)  # at every phase of the server's looks
        page.evaluate(SEEN, label := f"Label {number}.")
        began = time.time()
        control.rename(Caller("cli", Index(self.runs)), control.Renaming(run_id, label))
        return page.evaluate("window.seen") / 1000 - began

    def scroll(self, page, run_id):
        page.goto(f"{self.url}#/runs/{run_id}")
        page.wait_for_selector(".card.task")
        return self.slow_frame(page)

    def slow_frame(self, page):
        return statistics.quantiles(page.evaluate(SCROLL), n=20)[-1] / 1000

    def open_line(self, page, run_id, path, line):
        """From a blank page until a link's line has the focus."""
        page.goto("about:blank")
        began = time.perf_counter()
        page.goto(f"{self.url}#/runs/{run_id}/review?file={path}&line={line}")
        page.wait_for_selector(f'[data-line="{line}"]:focus')
        return time.perf_counter() - began
