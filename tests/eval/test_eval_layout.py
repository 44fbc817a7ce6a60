"""Imports point one way, and all that the registry names is there."""

import ast
import inspect
import re
import subprocess
import sys
from graphlib import TopologicalSorter
from importlib.util import resolve_name as absolute_name
from pkgutil import resolve_name

import pytest

from scap_eval.cli import BENCHMARKS, COMMANDS, SECTIONS, build_bench_parser
from scap_eval.registry import EXPERIMENTS
from support.paths import ROOT

# Each may import only from those before it. The five modules that the manual imports stay at the
# top of the package, and count as part of the folder beside which they are listed.
LAYERS = [
    ("errors", "terminal"),
    ("formats", "trace"),
    ("rig", "bed", "replay"),
    ("engines", "sensor", "suricata"),
    ("fleet",),
    ("scoring",),
    ("report",),
    ("benchmarks",),
    ("experiments",),
    ("commands",),
    ("registry",),
    ("cli", "__main__"),
]
RANKS = {name: rank for rank, names in enumerate(LAYERS) for name in names}


def imports(path):
    """Every dotted name that the file imports, also inside its functions."""
    package = ".".join(path.relative_to(ROOT / "eval").parent.parts)
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = absolute_name("." * node.level + (node.module or ""), package)
            yield from (f"{base}.{alias.name}" for alias in node.names)


@pytest.fixture(scope="module")
def files():
    paths = (ROOT / "eval/scap_eval").rglob("*.py")
    parts = {path: path.relative_to(ROOT / "eval").with_suffix("").parts for path in paths}
    return {".".join(names).removesuffix(".__init__"): path for path, names in parts.items()}


@pytest.fixture(scope="module")
def graph(files):
    def module(name):
        return name if name in files else name.rpartition(".")[0]

    return {name: set(map(module, imports(path))) & set(files) for name, path in files.items()}


def test_no_file_is_in_a_circle(graph):
    order = list(TopologicalSorter(graph).static_order())
    assert order.index("scap_eval.bed") < order.index("scap_eval.cli")


def test_a_folder_imports_only_from_those_below_it(graph):
    def rank(name):
        return RANKS[name.split(".")[1]]

    edges = [(user, used) for user, all_used in graph.items() for used in all_used]
    assert edges and [(user, used) for user, used in edges if rank(used) > rank(user)] == []


def test_the_harness_reaches_neither_the_tests_nor_the_entry_in_bench(files):
    reaching = re.compile(r"""sys\.path|["']bench\.|["']support\.""")
    for name, path in files.items():
        assert not {used.split(".")[0] for used in imports(path)} & {"bench", "support"}, name
        assert not reaching.search(path.read_text()), name


@pytest.mark.parametrize("way", ["command", "section", "benchmark"])
def test_no_name_is_declared_twice(way):
    names = [getattr(one, way).name for one in EXPERIMENTS if getattr(one, way)]
    assert names and len(names) == len(set(names))


@pytest.mark.parametrize("name", SECTIONS)
def test_each_section_is_there_and_documented(name):
    assert list(inspect.signature(resolve_name(SECTIONS[name])).parameters) == ["lab"]
    assert f"`{name}`" in (ROOT / "docs/report.md").read_text()


@pytest.mark.parametrize("name", BENCHMARKS)
def test_each_benchmark_takes_its_options_and_the_rounds(name):
    benchmark, options = BENCHMARKS[name], build_bench_parser().parse_args([name])
    given = [getattr(options, option) for option in benchmark.options]
    bound = inspect.signature(resolve_name(benchmark.place)).bind(*given, benchmark.rounds)
    assert list(bound.arguments)[-1] == "rounds"


def test_each_command_is_documented():
    manual = (ROOT / "docs/evaluation.md").read_text()
    assert [name for name in COMMANDS if not re.search(f"`{name}[` ]", manual)] == []


def test_the_command_line_needs_neither_the_generator_nor_matplotlib():
    script = (
        "import sys; sys.modules['scap_traces'] = sys.modules['matplotlib'] = None\n"
        "from scap_eval.cli import main; main(['suite', '--help'])"
    )
    usage = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert all(name in usage for name in SECTIONS)


def test_the_entry_in_bench_lists_every_benchmark():
    usage = subprocess.check_output([sys.executable, "-m", "bench", "-h"], cwd=ROOT, text=True)
    assert all(f"\n  {name} " in usage for name in BENCHMARKS)
