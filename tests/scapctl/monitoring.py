"""The real Prometheus and node_exporter, on the loopback interface of a test bed."""

import http.client
import json
import re
import shutil
import time
from contextlib import closing
from urllib.parse import urlencode

import pytest
from dashboards import LABEL_VALUES, legend, step_of

from scap_eval.rig.namespace import in_namespace
from scap_eval.rig.process import wait_until
from support.accounts import PATIENCE
from support.paths import PROGRAMS, ROOT
from support.running import Running

EXAMPLES = ROOT / "examples/prometheus"
HOST, PORT = "127.0.0.1", 9090


def need(name):
    """Prefers the program that make has unpacked to an installed one."""
    found = shutil.which(PROGRAMS / name) or shutil.which(name)
    return found or pytest.skip(f"{name} is not installed")


def node_exporter(bed, directory, address):
    """Serves the directory's .prom files and nothing of the machine."""
    directory.mkdir()
    command = [need("prometheus-node-exporter"), f"--web.listen-address={address}"]
    command += ["--collector.disable-defaults", "--web.disable-exporter-metrics"]
    command += ["--collector.textfile", f"--collector.textfile.directory={directory}"]
    return Running(bed.wrap(command), directory, "Listening on")


def _configuration(targets):
    """The example, with a test's targets and a shorter wait between scrapes."""
    text = (EXAMPLES / "prometheus.yml").read_text()
    for key, value in ("targets", json.dumps(targets)), ("scrape_interval", "1s"):
        text, count = re.subn(rf"{key}: .*", f"{key}: {value}", text)
        assert count == 1
    return text


class Prometheus(Running):
    """Answers for the time in `moment`, so that no answer depends on when a test asks."""

    def __init__(self, bed, directory, targets):
        directory.mkdir()
        shutil.copy(EXAMPLES / "alerts.yml", directory)
        (directory / "prometheus.yml").write_text(_configuration(targets))
        command = [need("prometheus"), "--config.file=prometheus.yml", "--storage.tsdb.path=data"]
        command += [f"--web.listen-address={HOST}:{PORT}"]
        super().__init__(bed.wrap(command), directory, "Server is ready to receive web requests")
        self.bed, self.targets, self.moment = bed, targets, None

    def get(self, path, **parameters):
        with closing(http.client.HTTPConnection(HOST, PORT, timeout=PATIENCE)) as connection:
            in_namespace(self.bed, connection.connect)
            connection.request("GET", f"/api/v1/{path}?{urlencode(parameters)}")
            answer = json.load(connection.getresponse())
        assert answer["status"] == "success" and not answer.get("warnings"), (answer, parameters)
        return answer["data"]

    def instant(self, expression, moment):
        result = self.get("query", query=expression, time=moment)["result"]
        return [(each["metric"], float(each["value"][1])) for each in result]

    def settle(self, answering):
        """Sets `moment` to a time at which just these targets answered, with what they have now."""

        def scraped_after(moment):
            def done():
                later = self.instant(f"timestamp(up) > {moment}", time.time())
                return len(later) == len(self.targets)

            wait_until(done, PATIENCE, "a scrape of every target")

        def settled():
            self.moment = round(time.time(), 3)
            # A scrape is stored when it ends, under the time at which it began.
            scraped_after(self.moment)
            up = self.instant("up == 1", self.moment)
            return {labels["instance"] for labels, _ in up} == set(answering)

        scraped_after(time.time())
        wait_until(settled, PATIENCE, "the targets to answer")

    def samples(self, dashboard, target, **chosen):
        """The labels and the value of each series that reaches a panel's right edge."""
        expression, end = dashboard.expression(target, **chosen), self.moment
        if target.get("instant"):
            return self.instant(expression, end)
        step = step_of(target)
        span = {"start": f"{end - 10 * step:.3f}", "end": f"{end:.3f}", "step": step}
        result = self.get("query_range", query=expression, **span)["result"]
        edges = [(each["metric"], *each["values"][-1]) for each in result]
        return [(labels, float(value)) for labels, when, value in edges if when > end - step / 2]

    def shown(self, dashboard, title, **chosen):
        """A panel's values by their legends."""
        return {
            legend(target, labels): value
            for target in dashboard.panels[title]["targets"]
            for labels, value in self.samples(dashboard, target, **chosen)
        }

    def options(self, dashboard, name, **chosen):
        """What a variable offers."""
        query = dashboard.interpolate(dashboard.variables[name]["query"], chosen)
        selector, label = LABEL_VALUES.fullmatch(query).groups()
        return self.get(f"label/{label}/values", **{"match[]": selector})
