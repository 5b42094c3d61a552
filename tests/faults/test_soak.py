"""500 short runs on three hosts, under faults drawn from a seed: `scripts/test --soak`."""

import os
import random
import signal
import time
from collections import Counter
from contextlib import suppress

import psutil
import pytest

from tests.support.fleet import GATED, SILENCE_S, kill_all, small_disk, start_host
from tests.support.gpus import REPORT

pytestmark = [pytest.mark.slow, pytest.mark.soak]

RUNS = 500


class Faults:
    """Each method is one fault from its start to its end."""

    def __init__(self, fleet, rng, fill_disk, docker, smtp):
        self.fleet, self.rng, self.fill_disk = fleet, rng, fill_disk
        self.docker, self.smtp = docker, smtp

    def lasts(self):
        time.sleep(self.rng.choice([2, SILENCE_S + 4]))

    def worker_killed(self, host):
        for process in psutil.Process(host.process.pid).children(recursive=True):
            with suppress(psutil.Error):
                if process.name() == host.lab.cards[0].uuid[:15]:
                    process.kill()

    def agent_killed(self, host):
        host.process.kill()
        host.process.wait()
        self.lasts()
        self.restart(host)

    def host_killed(self, host):
        kill_all(host)
        self.lasts()
        self.restart(host)

    def host_stopped(self, host):
        for _ in range(self.rng.choice([1, 2])):
            host.process.send_signal(signal.SIGTERM)
            time.sleep(0.1)
        host.process.wait(120)
        self.restart(host)

    def host_cut_off(self, host):
        for link in host.links:
            link.cut()
        self.lasts()
        for link in host.links:
            link.mend()

    def portal_killed(self, host):
        kill_all(self.fleet.portal)
        assert "Traceback" not in self.fleet.portal.output
        self.fleet.start_portal()

    def redis_emptied(self, host):
        self.fleet.redis.close()
        self.lasts()
        self.fleet.start_redis()

    def messages_doubled(self, host):
        tell = "from benchmarks.dispatch.worker_messages import announce_trial as tell\n"
        self.fleet.portal.run_code(
            f"{tell}for one in Trial.objects.order_by('-pk')[:20]: tell(one)"
        )

    def database_away(self, host):
        self.fleet.postgres.stop()
        self.lasts()
        self.fleet.postgres.start()

    def docker_stopped(self, host):
        with self.docker.stopped():
            self.lasts()

    def card_lost(self, host):
        host.lab.change(card := self.rng.choice(host.lab.cards), flags="lost")
        time.sleep(3)
        host.lab.change(card, flags="")

    def disk_full(self, host):
        ballast = self.fill_disk()
        self.lasts()
        ballast.unlink()

    def mail_server_down(self, host):
        self.smtp.stop()
        self.lasts()
        self.smtp.start()

    def restart(self, host):
        assert "Traceback" not in host.output
        start_host(host)


NAMES = [name for name in vars(Faults) if "_" in name and not name.startswith("_")]


def release_cards(fleet):
    """As an administrator would."""
    answer = fleet.portal.call("GET", "devices")
    for device in answer.json() if answer.is_success else []:
        if device["state"] == "quarantined":
            fleet.portal.call("POST", f"devices/{device['id']}/steer?action=enable")


def test_no_run_is_lost_or_doubled_under_random_faults(fleet, docker_engine, smtp):
    rng = random.Random(seed := int(os.environ.get("SOAK_SEED", "1")))
    smtp.start()
    fleet.portal.environment["EMAIL_URL"] = f"smtp://127.0.0.1:{smtp.port}"
    script = GATED.format(folder=str(fleet.folder)) + "time.sleep(1.5)" + REPORT
    fleet.start(script).open_gate()
    in_docker = {"name": "boxed", "script": f"import time; time.sleep(1.5){REPORT}"}
    with small_disk(fleet.folder / "rack1/home", 100) as fill:
        for number in range(3):
            host = fleet.add_host(cards=2, **(docker_engine.environment if number == 2 else {}))
        recipes = {"docker_recipe": {"image": docker_engine.base_image}, "local_recipe": None}
        fleet.portal.add_stacks(host.lab.stack(**in_docker, **recipes))
        for stack in ["boxed"] + ["simulated"] * 9:
            fleet.submit(stack=stack, host="any", batch_size=list(range(1, RUNS // 10 + 1)))
        faults, suffered = Faults(fleet, rng, fill, docker_engine, smtp), Counter()
        while fleet.query("SELECT id FROM benchmarks_request WHERE finished_at IS NULL"):
            for name in rng.sample(NAMES, len(NAMES)):
                getattr(faults, name)(rng.choice(fleet.hosts))
                suffered[name] += 1
                time.sleep(rng.uniform(2, 8))
                release_cards(fleet)
        fleet.assert_settled()
        for host in fleet.hosts:
            assert host.interrupt() == 0

    ends = fleet.query("SELECT state, reason, COUNT(*) FROM benchmarks_run GROUP BY 1, 2")
    trials = fleet.query("SELECT state, reason, COUNT(*) FROM benchmarks_trial GROUP BY 1, 2")
    print(f"Seed {seed}, {suffered.total()} faults.\nRuns: {ends}\nTrials: {trials}")
    assert sum(count for *_, count in ends) == RUNS
    assert {reason for _, reason, _ in ends} <= {"", "device_lost", "platform_error", "worker_lost"}
    assert sum(count for state, _, count in ends if state == "succeeded") > 0.9 * RUNS
    logged = "SELECT id FROM benchmarks_chunk WHERE trial_id = t.id AND stream = 'log'"
    assert not fleet.query(
        f"SELECT id FROM benchmarks_trial t WHERE state = 'succeeded' AND NOT EXISTS ({logged})"
    )
    fleet.portal.wait(
        lambda: str([m.get_content() for m in smtp.messages]).count("Workbook:") >= 10, 300
    )
    assert docker_engine.containers() == []
