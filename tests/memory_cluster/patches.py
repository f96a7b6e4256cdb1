"""The API server's kinds of patch. Each function returns a new value and leaves its arguments as they are."""

_MERGE_KEYS = {
    "conditions": "type",
    "ownerReferences": "uid",
    "volumeMounts": "mountPath",
    **dict.fromkeys(("containers", "initContainers", "env", "volumes", "webhooks"), "name"),
}


def merge_patch(live, patch):
    """Return `live` after a JSON merge patch, in which null deletes and a list replaces."""
    if not isinstance(patch, dict):
        return patch
    merged = dict(live) if isinstance(live, dict) else {}
    for key, value in patch.items():
        if value is None:
            merged.pop(key, None)
        else:
            merged[key] = merge_patch(merged.get(key), value)
    return merged


def strategic_patch(live, patch):
    """Return `live` after a strategic merge patch, which merges the lists of built-in kinds by key."""
    if not isinstance(patch, dict):
        return patch
    merged = dict(live) if isinstance(live, dict) else {}
    for key, value in patch.items():
        if key.startswith("$"):
            continue
        if value is None:
            merged.pop(key, None)
        elif key in _MERGE_KEYS and isinstance(value, list):
            merged[key] = _merge_list(merged.get(key) or [], value, _MERGE_KEYS[key])
        else:
            merged[key] = strategic_patch(merged.get(key), value)
    return merged


def _merge_list(live, patch, key):
    """Return the merged entries. As in Kubernetes, a new entry goes before those that the patch does not name."""
    old = {entry[key]: entry for entry in live}
    changed = {entry[key]: strategic_patch(old.get(entry[key]), entry) for entry in patch}
    deleted = {entry[key] for entry in patch if entry.get("$patch") == "delete"}
    merged = {name: entry for name, entry in changed.items() if name not in old} | old | changed
    return [entry for name, entry in merged.items() if name not in deleted]


def apply_patch(live, applied, previous):
    """Return `live` after a forced server-side apply by a manager that applied `previous` the last time."""
    return merge_patch(merge_patch(live, _withdrawn(previous, applied)), applied)


def _withdrawn(previous, applied):
    """Return a merge patch that deletes the fields which the manager no longer sets."""
    patch = {}
    for key, value in previous.items():
        if isinstance(value, dict) and value:
            patch[key] = _withdrawn(value, applied.get(key) or {})
        elif key not in applied:
            patch[key] = None
    return patch
