"""Command lines for the real engines, with a test's own rules."""

import re
import shutil
from collections import Counter
from pathlib import Path

from scap_eval import suricata
from scap_eval.engines import snort, snort3
from scap_eval.formats.alerts import read_alerts

from .accounts import Accounts
from .paths import DAQ3_DIR, DAQ_DIR, ROOT, SURICATA
from .running import Running, run
from .skips import need_snort, need_snort3
from .traffic import json_lines

MARKER_RULE = 'alert tcp any any -> any any (msg:"m"; flow:established; content:"MARKER"; sid:1;)'
NO_HTTP_BINDINGS = """for at = #binder, 1, -1 do
    if binder[at].use.type:find('^http') then table.remove(binder, at) end
end"""


class Engine(Accounts):
    def __init__(self, directory, rules=MARKER_RULE):
        super().__init__(directory)
        directory.mkdir(exist_ok=True)
        self.directory = directory
        self.rules = directory / "test.rules"
        self.rules.write_text(rules + "\n")
        self.arguments = []

    def attempt(self, source, *arguments, options=(), wrap=list):
        return run(wrap(self.command(source, *arguments, options=options)), self.directory)

    def read(self, path, *arguments, options=()):
        status, output = self.attempt(path, *arguments, options=options)
        assert status == 0, output
        return output

    def listen(self, bed, *arguments, options=()):
        command = self.command(bed.sensor_interface, *arguments, options=options)
        return Running(bed.wrap(command), self.directory, self.ready)

    def losses(self):
        """The ledger, less what only follows from the rest of it."""
        return self.ledger()

    def unusable(self):
        """The ranges that the engine was given, but could no longer use."""
        ranges = [part for record in self.losses() for part in record.get("ranges", [])]
        return [part for part in ranges if part["reason"] == "unreassembled"]

    @staticmethod
    def filtering(expression):
        """The arguments for a BPF filter."""
        return expression.split()

    def alert_list(self):
        """In the order in which they were raised, with flows and times."""
        return [alert for log in self._logs(self.alert_file) for alert in read_alerts(log)]

    def alert_text(self):
        return "".join(log.read_text() for log in self._logs(self.alert_log))

    def _logs(self, name):
        return [self.directory / name]


class Suricata(Engine):
    name = "suricata"
    alert_file, alert_log = "eve.json", "fast.log"  # the second holds nothing else
    ready = "Engine started"
    reload_signal, reloaded = suricata.Suricata.reload_signal, suricata.Suricata.reloaded_text

    def forget_after(self, seconds):
        for state in ("new", "established", "closed"):
            self.arguments += ["--set", f"flow-timeouts.tcp.{state}={seconds}"]
            self.arguments += ["--set", f"flow-timeouts.tcp.emergency-{state}={seconds - 1}"]

    def use_outputs(self, *outputs):
        """Each is YAML for an entry of the list that takes the place of the shipped one."""
        path = self.directory / "outputs.yaml"
        path.write_text(f"%YAML 1.1\n---\noutputs: [{', '.join(outputs)}]\n")
        self.arguments += ["--include", path]

    def base_command(self, program=SURICATA):
        settings = ["stream.reassembly.randomize-chunk-size=no", "unix-command.enabled=no"]
        command = [program, "-l", self.directory, "-S", self.rules, *self.arguments]
        return command + [word for setting in settings for word in ("--set", setting)]

    def command(self, source, *arguments, options=()):
        """A string is an interface and a path is a file."""
        name = source if isinstance(source, str) else f"file:{source}"
        plugin = "--capture-plugin-args=" + ",".join([*self.options, *options])
        return [*self.base_command(), f"--scap={name}", plugin, *arguments]

    def events(self, kind):
        return [e for e in json_lines(self.directory / "eve.json") if e["event_type"] == kind]

    def alerts(self):
        return Counter(
            (e["alert"]["signature_id"], e.get("src_port")) for e in self.events("alert")
        )

    def counters(self):
        return self.events("stats")[-1]["stats"]


class DaqEngine(Engine):
    def command(self, source, *arguments, options=()):
        """A string is an interface, a path is a file, and None leaves it to the arguments."""
        reading = ["-i" if isinstance(source, str) else "-r", source] if source else []
        variables = [word for option in (*self.options, *options) for word in ("--daq-var", option)]
        return [*self.base_command(), "--daq", "scap", *reading, *variables, *arguments]

    def alerts(self):
        found = re.findall(r"\[\d+:(\d+):\d+\].*:(\d+) -> ", self.alert_text())
        return Counter((int(sid), int(port)) for sid, port in found)


class Snort(DaqEngine):
    name = "snort"
    alert_file = alert_log = "alert"
    packet_log = ("-K", "none")
    ready = "Commencing packet processing"
    reload_signal, reloaded = snort.Snort.reload_signal, snort.Snort.reloaded_text

    def __init__(self, directory, rules=MARKER_RULE):
        super().__init__(directory, rules)
        shutil.copy(ROOT / "rules/unicode.map", directory)
        self.config = directory / "snort.conf"
        self.config.write_text((ROOT / "rules/snort.conf").read_text() + "include test.rules\n")

    def forget_after(self, seconds):
        """Says so in a roundabout way, which the DAQ must follow as Snort does."""
        (self.directory / "parts").mkdir()
        (self.directory / "parts/tcp.conf").write_text(
            "# preprocessor stream5_tcp: timeout 1\n"
            "preprocessor stream5_tcp: policy linux, require_3whs, \\\n"
            f"    timeout {seconds}, \\\n"
            "    ports both all\n"
        )
        include = "var PARTS parts\ninclude $PARTS/tcp.conf"
        self.config.write_text(
            re.sub("preprocessor stream5_tcp.*", include, self.config.read_text())
        )

    def trust(self, *ports):
        ignored = f"config ignore_ports: tcp {' '.join(map(str, ports))}\n"
        self.config.write_text(ignored + self.config.read_text())

    def base_command(self):
        logs = ["-l", self.directory, "-A", "fast", *self.packet_log, "-y", "-U", *self.arguments]
        return [need_snort(), "-c", self.config, *logs, "-H", "--daq-dir", DAQ_DIR]


def in_snort3_syntax(rules):
    """Knows as much of the older syntax as the tests' rules use, and leaves the newer alone."""
    if " service:" in rules:
        return rules
    content = r'content:\s*!?"(?:\\.|[^"\\])*"(?:,[^;]*)?'
    modifier = rf"({content}); (nocase|fast_pattern|(?:depth|offset|distance|within)(?=:)):?(\d*);"
    while re.search(modifier, rules):
        rules = re.sub(
            modifier, lambda found: f"{found[1]},{found[2]} {found[3]}".strip() + ";", rules
        )
    return re.sub(rf"({content};) (http_uri;|http_client_body;)", r"\2 \1", rules)


class Snort3(DaqEngine):
    name = "snort3"
    alert_file = alert_log = snort3.Snort3.alert_file
    wrapper = ()  # the arguments for a DAQ module on top of ours
    ready = "scap: the capture runs"
    reload_signal, reloaded = snort3.Snort3.reload_signal, snort3.Snort3.reloaded_text

    def __init__(self, directory, rules=MARKER_RULE):
        super().__init__(directory, in_snort3_syntax(rules))
        self.config = directory / "snort.lua"
        self.config.write_text((ROOT / "rules/snort3.lua").read_text())
        self.configure("ips.include = 'test.rules'", "alert_fast = { file = true }")
        if not re.search("http_|file_data", rules):
            # It would keep the stream of an HTTP connection from the rules that name no buffer.
            self.configure("http_inspect, http2_inspect, js_norm = nil", NO_HTTP_BINDINGS)

    @staticmethod
    def filtering(expression):
        return ["--bpf", expression]

    def _logs(self, name):
        """Each packet thread makes its own once it runs, and of several puts its number first."""
        return sorted(self.directory.glob(f"*{name}"))

    def configure(self, *lines):
        with self.config.open("a") as config:
            config.writelines(f"{line}\n" for line in lines)

    def forget_after(self, seconds):
        """Says so in a roundabout way, which only evaluating it can follow."""
        (self.directory / "parts").mkdir()
        (self.directory / "parts/tcp.lua").write_text(
            "-- stream_tcp.session_timeout = 1\n"
            "for _, kind in ipairs({ 'session', 'embryonic', 'idle' }) do\n"
            f"    stream_tcp[kind .. '_timeout'] = {seconds - 1} + 1\n"
            "end\n"
        )
        self.configure("include('parts/' .. 'tcp.lua')")

    def losses(self):
        """For Snort 3, all payload that follows a gap is listed too."""

        def follows_gap(part, ranges):
            same = [each for each in ranges if each["direction"] == part["direction"]]
            same.remove(part)
            earlier = any(each["bytes"] and each["from"] < part["to"] for each in same)
            return earlier and part["reason"] == "unreassembled"

        records = self.ledger()
        for record in records:
            if ranges := record.get("ranges"):
                record["ranges"] = [part for part in ranges if not follows_gap(part, ranges)]
        return records

    def trust(self, *ports):
        when = f"when = {{ proto = 'tcp', ports = '{' '.join(map(str, ports))}' }}"
        self.configure(f"table.insert(binder, 1, {{ {when}, use = {{ action = 'allow' }} }})")

    def base_command(self):
        logs = ["-l", self.directory, "-y", "-U", *self.arguments]
        # It never flushes what it prints to a file.
        return [
            "stdbuf",
            "-oL",
            need_snort3(),
            "-c",
            self.config,
            *logs,
            "-H",
            "--daq-dir",
            DAQ3_DIR,
        ]

    def command(self, source, *arguments, options=()):
        threads = [option.removeprefix("threads=") for option in options if "threads=" in option]
        workers = ["-z", threads[-1]] if threads else []
        # It takes a lone dash for an option, and splits the name of a file at each space.
        if source == Path("-"):
            source, arguments = None, ["-r-", *arguments]
        elif isinstance(source, Path) and " " in str(source):
            (self.directory / "input").symlink_to(source)
            source = self.directory / "input"
        return super().command(source, *workers, *arguments, *self.wrapper, options=options)


def snort3_totals(output):
    """Snort 3 leaves out a counter that is zero."""
    block = snort3.DAQ_COUNTS.findall(output)[-1]
    return Counter({name: int(value) for name, value in re.findall(r"(\w+): (\d+)", block)})


def snort_totals(output):
    block = output[output.rindex("Packet I/O Totals") :]
    return {name: int(value) for name, value in re.findall(r"(\w+): +(\d+)", block)[:6]}
