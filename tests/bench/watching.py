"""From a reading to the chart, for one Chromium among 49 clients that ask as its page does."""

import random
import threading
import time
from datetime import datetime

import httpx
from playwright.sync_api import sync_playwright

from tests.bench.rig import client_of, spread
from tests.support.needs import program

_PEOPLE = 50
_SECONDS = 45
_PAUSE_S, _READINGS_ROUNDS = 0.25, 3  # as in run.js
_NOTE_EACH_DRAWING = """chart => {
  window.drawn = [];
  const readings = () => chart.data.find((trace) => trace.name === "Temperature").x;
  let seen = readings().at(-1);
  chart.on("plotly_afterplot", () => {
    const now = Date.now() / 1000;
    for (const time of readings()) if (time > seen) drawn.push(now - time);
    seen = readings().at(-1);
  });
}"""


def watchers(rig):
    portal = rig.portal()
    portal.add_stacks(portal.lab.stack(0.05)).start()
    [run] = portal.submit(stack="simulated", iterations=10**6, warmup=1)["runs"]
    portal.wait(portal.workloads)
    # A little before the trial's clock began, so each delay is a little overstated.
    began = datetime.fromisoformat(portal.get(f"runs/{run['id']}").json()["started_at"])
    cookies, address = dict(client_of(portal).cookies), f"{portal.url}/runs/{run['id']}/"
    done, answers = threading.Event(), []
    crowd = [
        threading.Thread(target=_follow, args=(f"{address}live/", cookies, done, answers))
        for _ in range(_PEOPLE - 1)
    ]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program("chromium"))
        context = browser.new_context()
        context.add_cookies([{"name": n, "value": v, "url": address} for n, v in cookies.items()])
        page = context.new_page()
        page.goto(address)
        page.locator("#charts").get_by_text("Temperature").wait_for()
        try:
            for one in crowd:
                one.start()
            time.sleep(5)
            page.locator("#charts").evaluate(_NOTE_EACH_DRAWING)
            answers.clear()
            time.sleep(_SECONDS)
            delays = [moment - began.timestamp() for moment in page.evaluate("drawn")]
            assert all(one.is_alive() for one in crowd)
        finally:
            done.set()
    for one in crowd:
        one.join()
    yield f"Reading to chart, with {_PEOPLE} watching: {spread(delays)}"
    yield f"Answers to the others: {spread(answers)}"


def _follow(address, cookies, done, answers):
    cursor = {}
    with httpx.Client(cookies=cookies, timeout=60, trust_env=False, verify=False) as client:

        def ask(**more):
            answer = client.get(address, params={**cursor, **more}).raise_for_status()
            answers.append(answer.elapsed.total_seconds())
            time.sleep(_PAUSE_S)
            return answer.json()

        time.sleep(random.random())
        while not done.is_set():
            news = ask()
            cursor = {
                "stage": news["stage"],
                "source": news["source"],
                "log": news["log"]["offset"],
                "samples": news["telemetry"]["offset"],
                "steps": news["telemetry"]["steps_offset"],
            }
            for _ in range(_READINGS_ROUNDS):
                cursor["samples"] = ask(readings_of=news["running_trial"])["offset"]
