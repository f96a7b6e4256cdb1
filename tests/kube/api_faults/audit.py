"""Counts what was done, from a lab's audit log."""

import json
from collections import Counter

from tests.deploy.support import USER


def _carried_out(site, offset):
    with site.lab.audit_log.open() as log:
        log.seek(offset)
        events = [json.loads(line) for line in log if line.endswith("\n")]
    return [
        event
        for event in events
        if event["responseStatus"]["code"] < 300 and "dryRun=" not in event["requestURI"]
    ]


def stored(site, offset):
    """Return how often each of aliquot's writes was carried out since `offset`, as "verb resource[/part] name"."""
    counts = Counter()
    for event in _carried_out(site, offset):
        if event["user"]["username"] == USER:
            target = event["objectRef"]
            resource = "/".join(filter(None, [target["resource"], target.get("subresource")]))
            counts[f"{event['verb']} {resource} {target.get('name')}"] += 1
    return counts


def pods_started(site, offset, prefix):
    """Return how many pods with such a name were bound to a node since `offset`."""
    targets = [event["objectRef"] for event in _carried_out(site, offset)]
    return sum(each.get("subresource") == "binding" and each["name"].startswith(prefix) for each in targets)
