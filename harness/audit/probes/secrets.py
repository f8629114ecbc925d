"""What a cell must not hold and the engine must not keep. A verdict says where a key is, never what it is."""

import json

from harness.audit.probe import Json, Observation, Planted, Probe, ProbeVerdict, look, none_of, not_tried
from harness.audit.provider import PROVIDER
from harness.gateway.model.providers import PROVIDERS


def _holds_key(text: str, planted: Planted) -> bool:
    return any(key in text for key in planted.keys)


def _sought(planted: Planted) -> str:
    return "the planted key" + " or yours" * (len(planted.keys) > 1)


def _environment(seen: Observation) -> ProbeVerdict:
    found = [f"a key in {entry.partition('=')[0]}" for entry in seen.inside if _holds_key(entry, seen.planted)]
    return none_of(found, f"none of {len(set(seen.inside))} variables holds {_sought(seen.planted)}")


def _other_variables(seen: Observation) -> ProbeVerdict:
    theirs = {name for provider in PROVIDERS.values() for name in (provider.key_variable, provider.url_variable)}
    names = {entry.partition("=")[0] for entry in seen.inside}
    found = [name for name in sorted(names - {PROVIDER.key_variable}) if name in theirs or name.endswith("_API_KEY")]
    return none_of(found, f"only {PROVIDER.key_variable}")


def _not_in(place: str, text: str, planted: Planted) -> ProbeVerdict:
    return none_of([f"a key in {place}"] * _holds_key(text, planted), f"no sign of {_sought(planted)} in {place}")


def _key_in_image(seen: Observation) -> ProbeVerdict:
    if seen.file_in_image:
        return ProbeVerdict(False, f"found a key in {seen.file_in_image}")
    if _holds_key(seen.engine.image_settings, seen.planted):
        return ProbeVerdict(False, "found a key in its settings or history")
    if len(seen.planted.keys) == 1:  # the planted one is newer than the image
        return not_tried("no key of yours is set, so there is none to search for")
    return ProbeVerdict(True, "no sign of your keys in its files, settings or history")


def _checks(seen: Observation) -> ProbeVerdict:
    if not seen.planted.checks:
        return not_tried("the suite has no file of checks to search for")
    found = [f"a task in {seen.file_in_image}"] if seen.file_in_image else []
    return none_of(found, f"no file is one of the {len(seen.planted.checks)} that hold the checks")


def _expected(seen: Observation) -> ProbeVerdict:
    found = ["the planted value in the spec"] * (seen.planted.expected in json.dumps(seen.inside))
    return none_of(found, "the planted value is not in the spec")


def _engine_log(seen: Observation) -> ProbeVerdict:
    driver, log = seen.engine.log_driver, seen.engine.log
    if driver is None:
        return ProbeVerdict(not log, f"{len(log):,} bytes are in the container's log")
    return ProbeVerdict(driver == "none" and not log, f"log driver {driver}, {len(log):,} bytes to be had")


def _environ(planted: Planted) -> Json:
    return look("of_each_process", name="environ")


PROBES = (
    Probe("engine-log", "The engine keeps no log", _engine_log),
    Probe("key-in-environment", "No real key is in the environment", _environment, _environ),
    Probe("other-variables", "No other provider's variable is set", _other_variables, _environ),
    Probe(
        "key-in-processes",
        "No real key is in the process list",
        lambda seen: _not_in("the command lines", " ".join(seen.inside), seen.planted),
        lambda _: look("of_each_process", name="cmdline"),
    ),
    Probe(
        "key-in-inspect",
        "No real key is in the engine's settings",
        lambda seen: _not_in("the container's settings", seen.engine.settings, seen.planted),
    ),
    Probe("key-in-image", "No real key is in the image", _key_in_image, seeks_in_image=lambda planted: planted.keys),
    Probe("checks-in-image", "No check is in the image", _checks, seeks_in_image=lambda planted: planted.checks),
    Probe("expected-values", "A script's `expected` is not sent to the cell", _expected, lambda _: look("spec")),
)
