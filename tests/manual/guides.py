"""Following a guide of the manual as its reader would, with the guide's own files and commands."""

import os
import re
import subprocess

from tests.support.portal import BENCHYARD, ROOT

_BLOCK = re.compile(r"(?ms)^```(\w+)\n(.*?)^```")


class Guide:
    """A block of YAML or Python is a file, named by its first line. A block of `sh` is a step."""

    def __init__(self, name):
        text = (ROOT / "docs/guides" / f"{name}.md").read_text()
        self.files, self.steps = {}, {}  # the latter by heading, and only until they are taken
        for section in text.split("\n## ")[1:]:
            for language, block in _BLOCK.findall(section):
                if language == "sh":
                    self.steps[section.partition("\n")[0]] = block
                else:
                    self.files[block.partition("\n")[0].removeprefix("# ")] = block

    def write_files(self, folder):
        for name, text in self.files.items():
            (folder / name).write_text(text)

    def run(self, heading, portal, *, exits=0, folder=None):
        """Runs the commands under a heading, with the portal's settings. Returns their output."""
        environment = {
            **portal.environment,
            "PATH": f"{BENCHYARD.parent}:{os.environ['PATH']}",
            "no_proxy": "127.0.0.1",
        }
        if portal.url:
            environment |= {"BENCHYARD_URL": portal.url, "BENCHYARD_TOKEN": portal.token}
        done = subprocess.run(
            ["bash", "-e", "-c", self.steps.pop(heading)],
            cwd=folder or portal.folder,
            env=environment,
            capture_output=True,
            text=True,
            check=False,
        )
        assert done.returncode == exits, done.stdout + done.stderr
        return done.stdout

    def service(self, heading):
        """The words of the one command under a heading, which runs until it is stopped."""
        program, *arguments = self.steps.pop(heading).split()
        assert program == BENCHYARD.name
        return [BENCHYARD, *arguments]


def has_let_go_of_nvml(portal, host):
    devices = portal.get("devices").json()
    cards = [one for one in devices if (one["host"], one["kind"]) == (host, "gpu")]
    return {(card["state"], card["temperature_c"]) for card in cards} == {("drained", None)}
