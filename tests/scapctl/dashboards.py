"""Reads the example dashboards, and makes of their queries what Grafana would send."""

import json
import re

from support.paths import ROOT

ALL = "$__all"
VARIABLE = re.compile(r"\$(\w+)")
LABEL_VALUES = re.compile(r"label_values\((.+), (\w+)\)")
# Grafana takes this for the scrape interval unless a query has a minimum step of its own.
DEFAULT_STEP = 15


def step_of(target):
    """In seconds, for a time range so short that the minimum step applies."""
    return 60 * int(target["interval"].removesuffix("m")) if "interval" in target else DEFAULT_STEP


def legend(target, labels):
    return re.sub(r"{{(\w+)}}", lambda m: labels.get(m[1], ""), target.get("legendFormat", ""))


def _formatted(variable, chosen):
    """A variable that can have several values becomes a regular expression inside a string."""
    if chosen == ALL:
        return variable["allValue"]
    if not variable.get("multi"):
        return chosen
    values = [chosen] if isinstance(chosen, str) else chosen
    escaped = [re.sub(r"[$^*{}\[\]+?.()|]", r"\\\\\g<0>", value) for value in values]
    return escaped[0] if len(escaped) == 1 else f"({'|'.join(escaped)})"


class Dashboard:
    def __init__(self, uid):
        self.uid = uid
        self.text = (ROOT / f"examples/grafana/{uid}.json").read_text()
        self.model = json.loads(self.text)
        self.variables = {each["name"]: each for each in self.model["templating"]["list"]}
        self.panels = {each["title"]: each for each in self.model["panels"] if "targets" in each}

    def targets(self):
        """Every query, with the title of its panel."""
        return [(title, each) for title, panel in self.panels.items() for each in panel["targets"]]

    def target(self, title, name=None):
        """The name is a legend, and is needed only where a panel has several queries."""
        targets = self.panels[title]["targets"]
        (found,) = [each for each in targets if name in (None, each.get("legendFormat"))]
        return found

    def interpolate(self, text, chosen, step=DEFAULT_STEP):
        """A variable that is not chosen has the value that the dashboard opens with."""

        def value(match):
            if match[1] == "__rate_interval":
                return f"{4 * step}s"
            variable = self.variables[match[1]]
            return _formatted(variable, chosen.get(match[1]) or variable["current"]["value"])

        return VARIABLE.sub(value, text)

    def expression(self, target, **chosen):
        return self.interpolate(target["expr"], chosen, step_of(target))


def overridden(panel, field):
    """The properties that a panel gives to one field."""
    overrides = panel["fieldConfig"]["overrides"]
    matching = [each for each in overrides if each["matcher"]["options"] == field]
    return {one["id"]: one["value"] for each in matching for one in each["properties"]}


def texts(mappings):
    return {int(value): shown["text"] for value, shown in mappings[0]["options"].items()}


def transformations(panel, kind):
    return [each["options"] for each in panel["transformations"] if each["id"] == kind]


def table_rows(panel, results):
    """Merges, renames and sorts the results, which are by refId, as the panel's settings say."""
    (organize,) = transformations(panel, "organize")
    names, merged = organize["renameByName"], {}
    for ref_id, samples in results.items():
        for labels, value in samples:
            row = {names[label]: text for label, text in labels.items()}
            merged.setdefault(frozenset(labels.items()), row)[names[f"Value #{ref_id}"]] = value
    rows = list(merged.values())
    for options in transformations(panel, "sortBy"):
        (key,) = options["sort"]
        rows.sort(key=lambda row: row.get(key["field"], -1), reverse=key["desc"])
    return rows
