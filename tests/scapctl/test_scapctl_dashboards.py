"""The example dashboards: their queries in a real Prometheus that scrapes real sensors."""

import json
import math
import re
import time
from contextlib import ExitStack
from itertools import combinations
from types import SimpleNamespace

import pytest
from dashboards import ALL, VARIABLE, Dashboard, overridden, table_rows, texts, transformations
from monitoring import EXAMPLES, Prometheus, need, node_exporter

from scap_eval.bed import Bed
from scap_eval.errors import EvalError
from scap_eval.rig.namespace import replay_socket
from scap_eval.rig.process import wait_until
from support.accounts import OUTCOMES, PATIENCE
from support.backlog import SMALL_SPOOL, bulk, pile_up
from support.engines import Suricata
from support.running import Running, run, worker_held
from support.scapctl import PLAIN, Scapctl
from support.sending import pour, pour_through
from support.traffic import KIB, MIB

FLEET, SENSOR = Dashboard("scap-fleet"), Dashboard("scap-sensor")
TABLE = FLEET.panels["Captures, the worst first"]
TROUBLE = "Trouble over time"
STATES = texts(overridden(TABLE, "State")["mappings"])
COUNTS = ("Up", "Down", "Unreachable", "Overloaded", "On stock capture")
HOSTS = BUSY, CALM, STALE, EMPTY, LOST, DEAD = [f"127.0.0.{n}:9100" for n in range(2, 8)]
# Unless it is escaped, this name is a regular expression that does not match itself.
ODD_SOURCE = "tap+1.7"

both = pytest.mark.parametrize("dashboard", [FLEET, SENSOR], ids=lambda each: each.uid)


@both
def test_every_metric_and_variable_exists(dashboard, shipped, tmp_path):
    (tmp_path / "scap.json").write_text(json.dumps({"version": 1, "seen": 0}))
    metrics = shipped("metrics", tmp_path / "scap.json").out
    named = set(re.findall(r"scap_\w+", dashboard.text))
    assert named and named <= set(re.findall(r"^# TYPE (\w+)", metrics, re.MULTILINE))
    for title, target in dashboard.targets():
        used = set(VARIABLE.findall(target["expr"])) - {"__rate_interval"}
        assert used == set(dashboard.variables) - {"datasource"}, title
        for operator, name in re.findall(r'(=~?)"\$(\w+)"', target["expr"]):
            assert (operator == "=~") == dashboard.variables[name].get("multi", False), title


@both
def test_panels_are_described_and_do_not_overlap(dashboard):
    panels = dashboard.model["panels"]
    assert dashboard.model["uid"] == dashboard.uid and "id" not in dashboard.model
    assert dashboard.variables["datasource"]["type"] == "datasource"
    assert len({p["id"] for p in panels}) == len({p["title"] for p in panels}) == len(panels)
    for title, panel in dashboard.panels.items():
        assert panel["type"] in ("stat", "state-timeline", "table", "timeseries")
        assert panel["description"] and panel["datasource"]["uid"] == "${datasource}", title
        assert panel["type"] != "timeseries" or panel["fieldConfig"]["defaults"]["unit"], title
        assert len({each["refId"] for each in panel["targets"]}) == len(panel["targets"]), title

    def cells(x, y, w, h):
        assert x + w <= 24
        return {(column, row) for column in range(x, x + w) for row in range(y, y + h)}

    for one, other in combinations(panels, 2):
        assert not cells(**one["gridPos"]) & cells(**other["gridPos"]), one["title"]


@both
def test_overrides_name_fields_that_exist(dashboard):
    for title, panel in dashboard.panels.items():
        fields = {each.get("legendFormat") for each in panel["targets"]} | set(OUTCOMES)
        if panel is TABLE:
            fields = set(transformations(panel, "organize")[0]["renameByName"].values())
        overrides = panel["fieldConfig"]["overrides"]
        assert {each["matcher"]["options"] for each in overrides} <= fields, title


def test_the_dashboards_link_to_each_other():
    (to_sensor,), (to_fleet,) = overridden(TABLE, "Host")["links"], SENSOR.model["links"]
    for link, destination in (to_sensor, SENSOR), (to_fleet, FLEET):
        assert link["url"].startswith(f"/d/{destination.uid}?")
        assert re.findall(r"\${(\w+):queryparam}", link["url"]) == ["datasource", "job"]
    columns = transformations(TABLE, "organize")[0]["renameByName"]
    passed = re.findall(r"var-(\w+)=\${__data\.fields\.(\w+):percentencode}", to_sensor["url"])
    assert dict(passed) == {label: columns[label] for label in ("instance", "source")}
    assert set(SENSOR.variables) == {"datasource", "job", *dict(passed)}


def test_states_and_steps_have_scapctl_s_names(shipped, tmp_path):
    for panel in (*map(SENSOR.panels.get, ["State", "State over time"]), FLEET.panels[TROUBLE]):
        assert texts(panel["fieldConfig"]["defaults"]["mappings"]) == STATES
    steps = texts(overridden(SENSOR.panels["Ladder step"], "Step")["mappings"])
    assert list(steps) == list(range(5)) and steps.items() <= STATES.items()
    for step, name in steps.items():
        stats = {"version": 1, "seen": 0, "running": True, "time": time.time(), "step": step}
        (tmp_path / "scap.json").write_text(json.dumps(stats))
        assert f"step {step}, {name.lower()}" in shipped("status", tmp_path / "scap.json").out


def publish(directory, *engines):
    """Runs scapctl metrics as the manual does, and returns the statistics that it read."""
    read = []

    def undisturbed():
        read[:] = [engine.stats() for engine in engines]
        files = [engine.stats_file for engine in engines]
        assert Scapctl(PLAIN)("metrics", "-o", directory / "next", *files) == (0, "", "")
        return read == [engine.stats() for engine in engines]

    wait_until(undisturbed, PATIENCE, "metrics between two writes of the statistics")
    (directory / "next").replace(directory / "scap.prom")
    return read


def backdated(metrics, seconds):
    """The metrics as they would be if they had been written that much earlier."""
    time_line = re.compile(r"^(scap_stats_time_seconds{.*}) (\S+)$", re.MULTILINE)
    return time_line.sub(lambda found: f"{found[1]} {float(found[2]) - seconds}", metrics)


def start_sensor(stack, bed, directory, source, *options):
    """Returns an engine on a link of its own, its process, and a function that feeds it."""
    engine, far_end = Suricata(directory), f"to-{directory.name}"
    bed.add_pair(far_end, source)
    command = bed.wrap(engine.command(source, options=["threads=1", *options]))
    running = stack.enter_context(Running(command, directory, engine.ready))
    engine.wait_for(lambda stats: stats["running"])

    def feed(frames):
        with replay_socket(bed, far_end) as link:
            pour_through(link.send, frames, running.process.pid)

    return engine, running, feed


def archive_in(directory):
    return [f"archive-dir={directory}", "archive-size=64M"]


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    """Six hosts, of which only two are well watched.

    BUSY has an overloaded sensor, and CALM a calm one and one that has stopped with a debt.
    scapctl no longer runs on STALE and never ran on EMPTY. LOST no longer answers; DEAD never did.
    """
    top = tmp_path_factory.mktemp("fleet")
    served = {host: top / host.partition(":")[0] for host in HOSTS if host != DEAD}
    with ExitStack() as stack:
        stack.enter_context(pytest.MonkeyPatch.context()).setenv("SCAP_RUN_DIR", str(top / "run"))
        try:
            bed = stack.enter_context(Bed())
        except EvalError as error:
            pytest.skip(str(error))
        bed.run("ip", "link", "set", "lo", "up")
        prometheus = stack.enter_context(Prometheus(bed, top / "prometheus", HOSTS))
        with ExitStack() as hosts:
            exporters = {
                host: hosts.enter_context(node_exporter(bed, directory, host))
                for host, directory in served.items()
            }
            options = ["cutoff=16K", *archive_in(top / "old-archive")]
            stopped, running, feed = start_sensor(hosts, bed, top / "stopped", "old0", *options)
            feed(frames := bulk(300 * KIB, flows=3))
            stopped.wait_for_packets(len(frames))
            running.stop()

            calm, _, feed = start_sensor(hosts, bed, top / "calm", ODD_SOURCE)
            busy = Suricata(top / "busy")
            options = ["threads=1", "memory=4M", "triage=no", SMALL_SPOOL]
            options += archive_in(top / "archive")
            pid = hosts.enter_context(busy.listen(bed, options=options)).process.pid
            busy.wait_for(lambda stats: stats["running"])

            (busy_before,) = publish(served[BUSY], busy)
            publish(served[CALM], calm, stopped)
            publish(served[LOST], calm)
            metrics = (served[LOST] / "scap.prom").read_text()
            (served[STALE] / "next").write_text(backdated(metrics, 600))
            (served[STALE] / "next").replace(served[STALE] / "scap.prom")
            prometheus.settle(answering=served)

            exporters[LOST].__exit__()
            feed(frames := bulk(200 * KIB))
            # With some packets delivered, the share uninspected is neither none nor all.
            pour(bed, frames, pid)
            busy.wait_for_packets(len(frames))
            with worker_held(pid):
                pile_up(bed, busy, bulk(8 * MIB, first=2000), pid, earlier=len(frames))
                (busy_now,) = publish(served[BUSY], busy)
            calm.wait_for_packets(len(frames))
            calm.wait_for(lambda stats: stats["step"] == 0)
            calm_now, _ = publish(served[CALM], calm, stopped)
            prometheus.settle(answering=set(served) - {LOST})
        assert busy_before["seen"] == 0 and busy_now["step"] == 4
        assert busy_now["shed"] and busy_now["delivered"]
        yield SimpleNamespace(
            prometheus=prometheus,
            busy=busy_now,
            busy_seconds=busy_now["time"] - busy_before["time"],
            calm=calm_now,
            owed=[record for record in stopped.ledger() if record["type"] == "flow"],
        )


def rows(prometheus, **chosen):
    results = {t["refId"]: prometheus.samples(FLEET, t, **chosen) for t in TABLE["targets"]}
    return table_rows(TABLE, results)


def column(name):
    """The query behind a column of the table."""
    names = transformations(TABLE, "organize")[0]["renameByName"]
    return next(each for each in TABLE["targets"] if names[f"Value #{each['refId']}"] == name)


def states(table):
    return [(row["Host"], row.get("Source"), STATES[row["State"]]) for row in table]


def counts(prometheus, **chosen):
    return [prometheus.shown(FLEET, title, **chosen)[""] for title in COUNTS]


def uninspected_share(stats):
    missed = stats["shed"] + stats["lost"] + stats["delivered_by"]["unreassembled"]
    return pytest.approx(missed / (stats["seen"] - stats["queued"]))


@both
def test_every_query_returns_data(dashboard, fleet):
    # These need a second look and a closed segment, so a History below tests them.
    not_yet = ("Since the last pass", "Reach")
    choices = {
        FLEET: [{}, {"instance": BUSY}, {"instance": [BUSY, DEAD]}],
        SENSOR: [{"instance": BUSY, "source": s} for s in (ALL, "sensor0", ["sensor0", "old0"])],
    }
    for chosen in choices[dashboard]:
        for title, target in dashboard.targets():
            samples = fleet.prometheus.samples(dashboard, target, **chosen)
            assert samples or target.get("legendFormat") in not_yet, (title, target, chosen)
            assert all(math.isfinite(value) and value >= 0 for _, value in samples), title


def test_the_variables_offer_every_host_and_source(fleet):
    options = fleet.prometheus.options
    for dashboard in FLEET, SENSOR:
        assert options(dashboard, "job") == [dashboard.variables["job"]["current"]["value"]]
        assert options(dashboard, "instance") == HOSTS
    assert options(SENSOR, "source", instance=CALM) == ["old0", ODD_SOURCE]
    assert options(SENSOR, "source", instance=LOST) == [ODD_SOURCE]


def test_the_fleet_lists_the_worst_first(fleet):
    table = rows(fleet.prometheus)
    assert set(states(table)[:2]) == {
        (LOST, ODD_SOURCE, "Unreachable"),
        (DEAD, None, "Unreachable"),
    }
    assert states(table)[2:] == [
        (EMPTY, None, "No metrics"),
        (STALE, ODD_SOURCE, "Stale"),
        (CALM, "old0", "Stopped"),
        (BUSY, "sensor0", "Shed"),
        (CALM, ODD_SOURCE, "Calm"),
    ]
    *unknown, stopped, busy, calm = table
    names = {"Host", "Source", "Statistics file", "State"}
    assert all(set(row) <= names for row in unknown) and set(stopped) == {*names, "Debt"}
    assert stopped["Debt"] == sum(part["bytes"] for flow in fleet.owed for part in flow["ranges"])
    for row, stats in (busy, fleet.busy), (calm, fleet.calm):
        assert row["Uninspected"] == uninspected_share(stats) and row["Packets"] > 0
        assert row["Backlog age"] == stats["backlog_ms"] / 1000
        assert row["Memory used"] == stats["backlog_bytes"] / stats["memory_bytes"]
        assert row["Spool"] == stats["spool_bytes"]


def test_the_fleet_counts_the_chosen_hosts(fleet):
    assert counts(fleet.prometheus) == [2, 1, 4, 1, 0]
    assert counts(fleet.prometheus, instance=[BUSY, DEAD]) == [1, 0, 1, 1, 0]
    assert counts(fleet.prometheus, instance=CALM) == [1, 1, 0, 0, 0]
    # With the wrong job, a green zero would say that all is well.
    assert not any(fleet.prometheus.shown(FLEET, title, job="other") for title in COUNTS)


def test_the_fleet_s_graphs(fleet):
    shown = fleet.prometheus.shown
    live = {f"{BUSY} sensor0": fleet.busy, f"{CALM} {ODD_SOURCE}": fleet.calm}
    assert shown(FLEET, "Share uninspected") == {n: uninspected_share(s) for n, s in live.items()}
    assert shown(FLEET, "Backlog age") == {n: s["backlog_ms"] / 1000 for n, s in live.items()}
    *troubled, _ = rows(fleet.prometheus)
    expected = {f"{row['Host']} {row.get('Source', '')}": row["State"] for row in troubled}
    assert shown(FLEET, TROUBLE) == expected


def test_each_row_leads_to_a_sensor_in_the_same_state(fleet):
    for row in rows(fleet.prometheus):
        source = row.get("Source", "")
        for title in "State", "State over time":
            shown = fleet.prometheus.shown(SENSOR, title, instance=row["Host"], source=[source])
            assert shown == {f"{row['Host']} {source}": row["State"]}


def test_an_overloaded_sensor_shows_its_statistics(fleet):
    stats = fleet.busy

    def shown(title):
        return fleet.prometheus.shown(SENSOR, title, instance=BUSY)

    for title, name, field in (
        ("Ladder step", "Step", "step"),
        ("Backlog and memory", "Backlog", "backlog_bytes"),
        ("Backlog and memory", "Memory", "memory_bytes"),
        ("Backlog age", "Queued packets", "queued"),
        ("Spool", "On the spool", "spool_bytes"),
        ("Adaptive cutoff", "Cutoff", "cutoff"),
        ("Kernel filter", "", "kernel_filter"),
        ("Watchdog", "Packets waiting", "deferred_packets"),
        ("Triage", "Literals", "literals"),
        ("Archive size", "Used", "archive_bytes"),
        ("Archive size", "Allowed", "archive_size"),
        ("Archive writes", "Disk fails", "archive_fails"),
    ):
        assert shown(title)[name] == stats[field], title
    assert (
        shown("Oldest packet")[""] == shown("Backlog age")["Oldest"] == stats["backlog_ms"] / 1000
    )
    assert shown("Uninspected, last 5 minutes")[""] == uninspected_share(stats)
    assert shown("Share uninspected")["Uninspected"] == uninspected_share(stats)

    # Prometheus extrapolates a series this young, but all of its counters by the same factor.
    outcomes = shown("Packets by outcome")
    seconds = stats["seen"] / outcomes.pop("Seen")
    assert 0.999 < seconds / fleet.busy_seconds < 2
    assert outcomes == pytest.approx({name: stats[name] / seconds for name in OUTCOMES})
    reasons = {
        f"{outcome}: {reason}": packets / seconds
        for outcome in OUTCOMES
        for reason, packets in stats[f"{outcome}_by"].items()
        if packets and reason not in ("original", "merged")
    }
    assert shown("Packets not inspected, by reason") == pytest.approx(reasons)
    assert shown("Spool")["Paged"] == pytest.approx(stats["paged"] / seconds)
    assert shown("Archive writes")["Written"] == pytest.approx(stats["archived"] / seconds)
    assert shown("Ladder step")["Episodes"] == pytest.approx(60 * stats["episodes"] / seconds)


def test_a_stopped_sensor_shows_its_debt_and_no_old_gauges(fleet):
    def shown(title, source):
        return fleet.prometheus.shown(SENSOR, title, instance=CALM, source=source)

    assert shown("Debt", "old0")["Flows owed"] == len(fleet.owed) > 0
    assert shown("Backlog and memory", "old0") == shown("Debt", ODD_SOURCE) == {}
    for sources in ALL, ["old0", ODD_SOURCE]:
        assert shown("Backlog and memory", sources)["Memory"] == fleet.calm["memory_bytes"]
        assert {STATES[state] for state in shown("State", sources).values()} == {"Calm", "Stopped"}


@pytest.mark.parametrize("host", [STALE, EMPTY, DEAD])
def test_a_host_that_is_not_heard_from_shows_nothing_calm(fleet, host):
    drawn = {t for t in SENSOR.panels if fleet.prometheus.shown(SENSOR, t, instance=host)}
    assert drawn - {"Age of the statistics"} == {"State", "State over time"}


class History:
    """Made-up scrapes for promtool, of a file that is written once a minute."""

    def __init__(self, directory, scrape_seconds=30):
        self.directory, self.scrape_seconds = directory, scrape_seconds
        self.times = range(0, 30 * 60 + 1, scrape_seconds)
        self.series, self.checks = [], []

    def add(self, name, value, host="a", **labels):
        """The value is a function of when the file was written, and None if it lacks the metric."""
        capture = {} if name == "up" else {"file": "eth0.json", "source": "eth0"}
        labels = {"job": "scap", "instance": host, **capture, **labels}
        pairs = ",".join(f'{label}="{text}"' for label, text in labels.items())
        values = (value(scraped - scraped % 60) for scraped in self.times)
        text = " ".join("stale" if each is None else str(each) for each in values)
        self.series.append({"series": f"{name}{{{pairs}}}", "values": text})

    def add_sensor(self, host="a", **changed):
        calm = {
            "up": lambda _: 1,
            "scap_up": lambda _: 1,
            "scap_stats_time_seconds": lambda written: written,
            "scap_link_up": lambda _: 1,
            "scap_fallback": lambda _: 0,
            "scap_step": lambda _: 0,
        }
        for name, value in (calm | changed).items():
            self.add(name, value, host)

    def expect(self, seconds, value, dashboard, target, host="a"):
        """The query must have one series with this value, or none if that is None."""
        query = dashboard.expression(target, instance=host)
        # Several series would make this a division by zero.
        expression = f"round(sum({query}), 0.125) / (count({query}) == bool 1)"
        samples = [] if value is None else [{"labels": "{}", "value": value}]
        self.checks.append({"expr": expression, "eval_time": f"{seconds}s", "exp_samples": samples})

    def check(self):
        test = {"interval": f"{self.scrape_seconds}s", "input_series": self.series}
        test["promql_expr_test"] = self.checks
        path = self.directory / "history.json"
        path.write_text(json.dumps({"evaluation_interval": "1m", "tests": [test]}))
        status, output = run([need("promtool"), "test", "rules", path], self.directory)
        assert self.checks and status == 0, output


@pytest.mark.parametrize("scrape_seconds", [15, 30, 60])
def test_rates_are_exact_though_the_counters_move_once_a_minute(tmp_path, scrape_seconds):
    history, rates = History(tmp_path, scrape_seconds), {}
    history.add_sensor()
    for title, target in SENSOR.targets():
        counter = re.match(r"(60 \* )?sum\(increase\((\w+)", target["expr"])
        if counter and counter[2] != "scap_packets_total":
            rate = rates.setdefault(counter[2], 1000 + len(rates))
            unit = overridden(SENSOR.panels[title], target["legendFormat"]).get(
                "unit", SENSOR.panels[title]["fieldConfig"]["defaults"]["unit"]
            )
            for seconds in range(600, 660, 15):
                history.expect(seconds, rate * (60 if unit == "cpm" else 1), SENSOR, target)
    for name, rate in rates.items():
        history.add(name, lambda written, rate=rate: rate * written)
    for seconds in range(600, 660, 15):
        for target in FLEET.target("Packets seen"), column("Packets"):
            history.expect(seconds, rates["scap_seen_packets_total"], FLEET, target)
    history.check()


def test_the_share_counts_losses_but_not_choices_and_outlasts_a_restart(tmp_path):
    history = History(tmp_path)
    history.add_sensor()
    rates = {
        ("delivered", "original"): 10,
        ("filtered", "cutoff"): 20,
        ("bypassed", "bypass"): 20,
        ("delivered", "unreassembled"): 10,
        ("shed", "scanned"): 10,
        ("lost", "ring"): 10,
    }
    for (outcome, reason), rate in rates.items():
        labels = {"outcome": outcome, "reason": reason}
        history.add("scap_packets_total", lambda written, r=rate: r * (written % 900), **labels)
    for seconds in 600, 990:
        history.expect(seconds, 3 / 8, FLEET, column("Uninspected"))
        for dashboard in FLEET, SENSOR:
            history.expect(seconds, 3 / 8, dashboard, dashboard.target("Share uninspected"))
    history.check()


def test_the_archive_s_reach_and_the_last_pass_are_ages(tmp_path):
    history = History(tmp_path)
    history.add_sensor(
        scap_archive_start_time_seconds=lambda written: 100 * (written >= 600),
        scap_reinspection_time_seconds=lambda written: 500 * (written >= 600),
    )
    reach, last = (
        SENSOR.target("Archive reach"),
        SENSOR.target("Second look", "Since the last pass"),
    )
    for target, age in (reach, 800), (last, 400):
        history.expect(300, None, SENSOR, target)
        history.expect(900, age, SENSOR, target)
    history.check()


def test_each_failure_has_its_state_and_its_count(tmp_path):
    def turns(before, after):
        return lambda written: before if written < 600 else after

    gauges = {"scap_up": 1, "scap_link_up": 1, "scap_fallback": 0, "scap_step": 0}
    silent = {name: turns(value, None) for name, value in gauges.items()}
    silent["scap_stats_time_seconds"] = lambda written: written if written < 600 else None
    stock = {"scap_fallback": turns(0, 1), "scap_step": turns(0, None)}
    frozen = {"scap_stats_time_seconds": lambda written: min(written, 600)}
    ahead = {"scap_stats_time_seconds": lambda written: written + 3600 * (written >= 600)}
    failures = [
        ("Reorder", {"Up", "Overloaded"}, {"scap_step": turns(0, 1)}),
        ("Stock capture", {"Up", "On stock capture"}, stock | {"scap_link_up": turns(1, None)}),
        ("Link down", {"Down"}, {"scap_link_up": turns(1, 0), "scap_step": turns(0, 2)}),
        ("Stopped", {"Down"}, frozen | {"scap_up": turns(1, 0), "scap_step": turns(0, 4)}),
        ("Gone", {"Down"}, silent),
        ("Stale", {"Unreachable"}, frozen),
        ("Stale", {"Unreachable"}, ahead),
        ("Unreachable", {"Unreachable"}, silent | {"up": turns(1, 0)}),
    ]
    history, codes = History(tmp_path), {name: code for code, name in STATES.items()}
    for number, (state, counted, changed) in enumerate(failures):
        history.add_sensor(host := f"host{number}", **changed)
        for dashboard, target in (FLEET, column("State")), (SENSOR, SENSOR.target("State")):
            history.expect(570, codes["Calm"], dashboard, target, host)
            history.expect(810, codes[state], dashboard, target, host)
        for title in COUNTS:
            history.expect(810, int(title in counted), FLEET, FLEET.target(title), host)
    # Service discovery may take a dead host out of the targets.
    history.add_sensor("dropped", **silent, up=turns(1, None))
    history.expect(1800, codes["Unreachable"], FLEET, column("State"), "dropped")
    history.check()


def test_the_example_scrape_configuration_is_valid(tmp_path):
    status, output = run(
        [need("promtool"), "check", "config", EXAMPLES / "prometheus.yml"], tmp_path
    )
    assert status == 0, output
