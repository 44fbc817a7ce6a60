"""An operator's life with each drop-in under a real systemd. The commands are the manual's own."""

import os
import re
from contextlib import ExitStack
from itertools import count

import pytest
from manual import manual_steps
from systemd_host import UNITS, systemd_host

from support.engines import MARKER_RULE
from support.guest.fixtures import KERNEL_NAMES, require_kernels
from support.paths import PROGRAMS, ROOT, SNORT, UNPATCHED_SURICATA
from support.traffic import KIB, download, saved

KERNEL = KERNEL_NAMES[0]
pytestmark = [pytest.mark.guest(KERNEL), pytest.mark.full]

NEW_RULE = MARKER_RULE.replace("MARKER", "NEWS")
BYPASSED_PORT = 873
numbers = count(1)


class Service:
    """A distribution's sensor. Subclasses name its files, and install it."""

    def __init__(self, host):
        self.host = host

    def show(self, setting):
        return self.host.run(f"systemctl show --value -p {setting} {self.name}").strip()

    def send(self, size, request, **settings):
        """Returns the client's address and port."""
        number = next(numbers)
        path = self.host.guest.shared / f"{number}.pcap"
        saved(path, download(number, size, request, **settings))
        self.host.run(f"tcpreplay -q -t -i {self.host.link.replay_interface} {path}")
        return f"198.18.0.{number}:{20000 + number}"

    def detects(self, marker=b"MARKER"):
        """With one attack, so the engine must be capturing already."""
        self.host.wait_for(f"grep -qF {self.send(10, marker)} {self.alerts}", "the alert")

    def comes_to_detect(self, marker=b"MARKER"):
        """For after a step that the engine completes in its own time."""
        clients = []
        while len(clients) < 100:
            clients.append(self.send(10, marker))
            patterns = " ".join(f"-e {client}" for client in clients)
            if self.host.attempt(f"sleep 2; grep -qF {patterns} {self.alerts}")[0] == 0:
                return
        pytest.fail(f"no alert\n{self.host.logs()}")

    def merges(self):
        return "generic-receive-offload: on" in self.host.run("ethtool -k eth0")

    def check_scap_runs(self):
        """Returns the engine's process id."""
        pid, status = self.show("MainPID"), self.host.run("scapctl status")
        assert status.count("eth0: step") == 1 and "cutting in the kernel" in status
        assert f"{self.name}, process {pid}; ledger: {self.ledger}" in status
        assert not self.merges()
        return pid

    @property
    def ledger(self):
        return f"/var/log/{self.name}/scap-ledger.jsonl"


class Suricata(Service):
    name, heading = "suricata", "With the bundled engine"
    alerts, rules = "/var/log/suricata/fast.log", "/var/lib/suricata/rules/suricata.rules"
    other_rules = f'alert tcp any any -> any {BYPASSED_PORT} (msg:"b"; bypass; sid:2;)\n'
    pid_file, socket = "/run/suricata/suricata.pid", "/run/suricata/suricata-command.socket"
    # These two have the settings of Debian's package.
    unit = f"""[Service]
Type=notify
PIDFile={pid_file}
ExecStart=/usr/bin/suricata -D --af-packet -c /etc/suricata/suricata.yaml --pidfile {pid_file}
ExecReload=/usr/bin/suricatasc -c reload-rules {socket}
ExecStop=/usr/bin/suricatasc -c shutdown {socket}
Restart=on-failure
ProtectSystem=full
ProtectHome=true
"""
    rotation = f"""/var/log/suricata/*.log /var/log/suricata/*.json {{
    rotate 14
    missingok
    compress
    create
    sharedscripts
    postrotate
        kill -HUP "$(cat {pid_file})"
    endscript
}}
"""

    def install(self):
        config = (ROOT / "build/system-suricata/suricata.yaml").read_text()
        config = config.replace("#filename: custom.socket", f"filename: {self.socket}")
        config = config.replace("/etc/suricata/", "/usr/share/streamcap/suricata/")
        # Hyperscan's compiler is slow under emulation.
        config = config.replace("mpm-algo: auto", "mpm-algo: ac")
        config = config.replace("spm-algo: auto", "spm-algo: bm")
        self.host.write("/etc/suricata/suricata.yaml", config)
        self.host.run(
            f"cp {UNPATCHED_SURICATA} /usr/bin/suricata; "
            "cp /usr/bin/suricatasc-scap /usr/bin/suricatasc\n"
            "cp /usr/share/streamcap/suricata/*.config /etc/suricata\n"
            "mkdir -p /run/suricata /var/log/suricata"
        )


class Snort(Service):
    name, heading = "snort", "Adding Scap to a sensor"
    alerts, rules = "/var/log/snort/alert", "/etc/snort/local.rules"
    other_rules = ""
    pid_file = "/run/snort_eth0.pid"
    # What systemd makes of an init script, which is all that Snort 2's packages have.
    unit = f"""[Service]
Type=forking
GuessMainPID=no
RemainAfterExit=yes
KillMode=process
Restart=no
SuccessExitStatus=5 6
ExecStart=/bin/sh -c 'snort -m 027 -D -q -u snort -g snort --daq afpacket \\
    -c /etc/snort/snort.conf -l /var/log/snort -i eth0; exit'
ExecReload=/bin/false
ExecStop=/sbin/start-stop-daemon --stop --retry 60 --user snort --pidfile {pid_file}
"""
    rotation = f"""{alerts} {{
    rotate 7
    compress
    create 0640 snort snort
    postrotate
        systemctl restart snort
    endscript
}}
"""

    def install(self):
        config = (ROOT / "rules/snort.conf").read_text()
        config += f"config ignore_ports: tcp {BYPASSED_PORT}\noutput alert_fast: alert\n"
        self.host.write("/etc/snort/snort.conf", f"{config}include local.rules\n")
        self.host.run(
            f"[ {SNORT} -ef /usr/local/sbin/snort ] || cp {SNORT} /usr/local/sbin/snort\n"
            f"cp {ROOT}/rules/unicode.map /etc/snort\n"
            "id snort || useradd --system --user-group snort\n"
            "install -d -m 750 -o snort -g snort /var/log/snort"
        )


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    require_kernels()
    if os.geteuid() != 0:
        pytest.skip("sharing files with a guest needs root")
    with systemd_host(KERNEL, tmp_path_factory.mktemp("systemd")) as booted:
        yield booted


@pytest.fixture
def installed_service(host):
    """A function that installs a stock sensor. What a test leaves of it goes afterwards."""
    with ExitStack() as endings:

        def install(service_class):
            service, name = service_class(host), service_class.name
            leftovers = f"/run/streamcap /var/log/{name} {UNITS}/{name}.service.d"
            endings.callback(host.run, f"systemctl stop {name}; rm -rf {leftovers}")
            service.install()
            host.write(service.rules, f"{MARKER_RULE}\n{service.other_rules}")
            host.write(f"{UNITS}/{name}.service", service.unit)
            host.write(f"/etc/logrotate.d/{name}", service.rotation)
            host.run("systemctl daemon-reload; ethtool -K eth0 gro on")
            return service

        yield install


@pytest.fixture(params=[Suricata, Snort], ids=["suricata", "snort"])
def service(request):
    """A stock sensor at work."""
    if request.param is Snort:
        request.getfixturevalue("snort")
    stock = request.getfixturevalue("installed_service")(request.param)
    stock.host.run(f"systemctl start {stock.name}")
    stock.comes_to_detect()
    return stock


def switch_over(service):
    check, *steps = manual_steps(service.name, service.heading)
    assert "the source, options and paths are in order" in service.host.run(check)
    service.detects()
    for step in steps:
        service.host.run(step)
    service.detects()
    service.check_scap_runs()
    service.host.wait_for("scapctl ledger", "the ledger to vouch for the first seconds")


def wait_for_automatic_restart(service):
    state = f"systemctl show --value -p NRestarts,ActiveState {service.name} | xargs"
    service.host.wait_for(f'[ "$({state})" = "1 active" ]', "the restart")


def crash(service):
    host, killed = service.host, service.show("MainPID")
    host.run(f"kill -9 {killed}")
    wait_for_automatic_restart(service)
    service.detects()
    assert service.check_scap_runs() != killed
    status, output = host.attempt("scapctl ledger")
    assert status == 1 and "the capture did not run" in output, output


def restart(service):
    """Returns the client of a bypassed flow, which the stop puts into the ledger."""
    before = service.show("MainPID")
    client = service.send(100 * KIB, b"hello", port=BYPASSED_PORT)
    service.detects()
    service.host.run(f"systemctl restart {service.name}")
    service.detects()
    assert service.check_scap_runs() != before
    return client


def reload(service):
    before = service.show("MainPID")
    service.host.run(f"cat >>{service.rules}", NEW_RULE.replace("sid:1", "sid:3") + "\n")
    service.host.run(f"systemctl reload {service.name}")
    service.comes_to_detect(b"NEWS")
    assert service.check_scap_runs() == before


def reload_what_needs_a_restart(service):
    """Snort can start itself again only as root, so it exits."""
    service.host.run("echo 'config asn1: 64' >>/etc/snort/snort.conf")
    service.host.run("systemctl reload snort")
    wait_for_automatic_restart(service)
    service.detects()


def rotate(service, bypassed_client):
    host = service.host
    host.run("cp /usr/share/streamcap/examples/logrotate/streamcap /etc/logrotate.d/")
    host.run(f"cd /etc/logrotate.d; logrotate --force streamcap {service.name}")
    host.run(f"test -s {service.alerts}.1.gz -a -s {service.ledger}.1")
    service.comes_to_detect()
    host.wait_for(f"test -e {service.ledger}", "a new ledger")
    service.check_scap_runs()
    status, output = host.attempt("scapctl ledger")
    assert status == 1 and bypassed_client in output, output


def go_back(service):
    for step in manual_steps(service.name, "The way back"):
        service.host.run(step)
    service.comes_to_detect()
    assert service.show("ActiveState") == "active"
    assert "scap" not in service.host.run(f"cat /proc/$(cat {service.pid_file})/maps")
    assert "found no sensor" in service.host.attempt("scapctl status")[1]


def test_switch_over_crash_restart_reload_rotate_and_go_back(service):
    switch_over(service)
    crash(service)
    bypassed_client = restart(service)
    reload(service)
    if isinstance(service, Snort):
        reload_what_needs_a_restart(service)
    rotate(service, bypassed_client)
    go_back(service)
    assert not re.search("WARNING: scap:|W: capture:", service.host.services_log())


def test_two_services_of_different_users_share_the_run_directory(snort, host, installed_service):
    """At each start, systemd takes the directory from the other service's user."""
    services = [installed_service(Suricata), installed_service(Snort)]
    host.run("cp /usr/share/streamcap/examples/scap.yaml /etc/suricata/")
    for service in services:
        for step in manual_steps(service.name, service.heading)[1:]:
            host.run(step)
    host.run("systemctl restart suricata")
    services[0].detects()
    # Each has seen the attack, so each still writes its file.
    host.wait_for("[ $(scapctl status | grep -c 'seen  *[1-9]') = 2 ]", "both to count packets")
    status = host.run("scapctl status")
    assert status.count("eth0: step") == 2
    for service in services:
        assert f"process {service.show('MainPID')}; ledger: {service.ledger}" in status


# It has the settings of Debian's package.
BROKER_UNIT = """[Service]
ExecStart=/usr/sbin/nats-server -c /etc/nats-server.conf
ExecReload=/bin/kill -s HUP $MAINPID
User=nats
Group=nats
"""
EXAMPLES = "/usr/share/streamcap/examples"


def test_an_agent_in_its_sandbox_serves_an_archiving_sensor(installed_service):
    if not (PROGRAMS / "nats-server").exists():
        pytest.skip("nats-server is not installed")
    service = installed_service(Suricata)
    host, ask = (
        service.host,
        "scapctl fleet {} --timeout 5min --credentials /etc/streamcap/fleet/ann.creds",
    )
    host.write(f"{UNITS}/nats-server.service", BROKER_UNIT)
    host.run(f"""
        for user in nats suricata; do id $user || useradd --system --user-group $user; done
        cp --remove-destination {PROGRAMS}/nats-server /usr/sbin/nats-server
        ip link set lo up; echo 127.0.0.1 broker.example >>/etc/hosts
        chown suricata: /var/log/suricata; mkdir {UNITS}/suricata.service.d
        sed 's/^#\\(User\\|Group\\)=/\\1=/' {EXAMPLES}/systemd/suricata-scap.conf \\
            >{UNITS}/suricata.service.d/scap.conf
        sed -e 's,# archive-dir.*,archive-dir: /var/log/suricata/archive,' \\
            -e 's/# archive-size.*/archive-size: 64M/' {EXAMPLES}/scap.yaml >/etc/suricata/scap.yaml
        cp {EXAMPLES}/systemd/scap-agent.service {UNITS}
        systemctl daemon-reload; systemctl start suricata""")
    host.run(manual_steps("fleet", "Setting it up")[0])
    host.run(
        "install -o suricata -m 600 /etc/streamcap/fleet/core.creds /etc/streamcap/agent.creds"
    )
    host.run("systemctl start scap-agent")
    host.wait_for(ask.format("status --scope core"), "the agent")
    service.detects()
    export = ask.format("export --scope core -o /root/all.pcapng")
    host.wait_for(export, "the packets")
    assert re.fullmatch(r"scapctl: exported \d+ packets to /root/all.pcapng\n", host.run(export))
    host.wait_for(ask.format("ledger --scope core"), "the ledger")
    assert "sum  0 packets" in host.run(ask.format("measure --scope core --for 1s"))
    host.run("systemctl stop suricata")
    assert re.fullmatch(r"scapctl: exported \d+ packets to /root/all.pcapng\n", host.run(export))
    host.run("systemctl stop scap-agent nats-server")
