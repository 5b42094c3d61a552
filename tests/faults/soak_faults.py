"""The faults that the soak causes."""

import signal
import time
from contextlib import suppress

import psutil

from tests.support.fleet import kill_all, start_host

SILENCE_S = 15  # after which a host counts as offline


class Faults:
    """Each method is one fault from its start to its end."""

    def __init__(self, fleet, rng, fill_disk, fill_database, docker, smtp):
        self.fleet, self.rng, self.fill_disk = fleet, rng, fill_disk
        self.fill_database, self.docker, self.smtp = fill_database, docker, smtp

    def lasts(self):
        time.sleep(self.rng.choice([2, SILENCE_S + 4]))

    def worker_killed(self, host):
        card = self.rng.choice(host.lab.cards)
        for process in psutil.Process(host.process.pid).children(recursive=True):
            with suppress(psutil.Error):
                if process.name() == card.uuid[:15]:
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

    def database_full(self, host):
        ballast = self.fill_database()
        time.sleep(SILENCE_S + 4)
        ballast.unlink()
        if not self.fleet.postgres.is_ready():  # it stops when it cannot write its log
            self.fleet.postgres.stop()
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
