"""These rules are about Helm values of the user's that a chart reads, and that do not do what they seem to."""

from collections.abc import Iterator

from aliquot.cluster.installs import release_of
from aliquot.deploy.preflight.rule import offline_rule
from aliquot.model.finding import Finding, Level
from aliquot.model.spec import GPU_OPERATOR, Component, Spec
from aliquot.upstream.catalog import TITLES
from aliquot.upstream.chart_values import IMAGE_VERSION_KEYS, IMAGES_OF_THE_CHARTS_VERSION
from aliquot.upstream.compatibility import MINIMUM_VERSIONS
from aliquot.util import versions
from aliquot.util.masking import masked
from aliquot.util.trees import dig, has, leaves
from aliquot.util.wording import some
from aliquot.values import plugin_profiles
from aliquot.values.wiring import derive

_DRIVER_VERSION = "driver.version"
_CONFIG = "devicePlugin.config"


@offline_rule
def pin_override(spec: Spec) -> Iterator[Finding]:
    """None of your Helm values replaces the pinned driver or a pinned image."""
    yield from _driver_override(spec)
    for component in (each for each in spec.stack if each.managed):
        yield from _image_overrides(spec, component)


def _driver_override(spec: Spec) -> Iterator[Finding]:
    operator, pinned = spec.components[GPU_OPERATOR], spec.pinned_driver
    if not (pinned and has(operator.values, _DRIVER_VERSION)):
        return
    given = dig(operator.values, _DRIVER_VERSION)
    # A precompiled driver has only its branch for a version.
    same = (pinned, pinned.partition(".")[0]) if dig(operator.values, "driver.usePrecompiled") else (pinned,)
    if given not in same and derive(spec, spec.assumed_node_image).installs_driver(spec):
        yield Finding(
            f"{operator.source_of(_DRIVER_VERSION)}: {_DRIVER_VERSION} is {given or 'empty'}, which "
            f"overrides the pinned driver {pinned}, and any later pin",
            "Remove it. To choose the driver, set aliquot_driver_version.",
            Level.WARNING,
        )


def _image_overrides(spec: Spec, component: Component) -> Iterator[Finding]:
    title, name = TITLES[component.name], component.name
    own: dict[str, str] = {}
    bundled: dict[str, str] = {}
    for path, value in leaves(component.values):
        key, tag = ".".join(path), str(masked(value, path))
        if value and IMAGES_OF_THE_CHARTS_VERSION[name].fullmatch(key):
            own |= {key: tag} if release_of(tag) != release_of(str(component.version)) else {}
        elif value and name in IMAGE_VERSION_KEYS and IMAGE_VERSION_KEYS[name].fullmatch(key):
            bundled |= {key: tag} if dig(component.values, f"{path[0]}.enabled") is not False else {}
    if own:
        floor = MINIMUM_VERSIONS[spec.mode].get(name, "")
        is_too_old = any(versions.below(tag, floor) for tag in own.values())
        yield Finding(
            f"{_settings(component, own)} runs other images than the pinned {title} {component.version}"
            + f", and {spec.mode} needs {floor} or later" * is_too_old,
            f"Remove that. aliquot_{name}_version moves the chart and its images together.",
            Level.WARNING,
        )
    if bundled:
        yield Finding(
            f"{_settings(component, bundled)} replaces what the pinned {title} {component.version} brings, and "
            "stays behind when the pins change",
            "Remove that, or waive this rule with your reason.",
            Level.WARNING,
        )


def _settings(component: Component, tags: dict[str, str]) -> str:
    sources = some({component.source_of(key) for key in tags})
    return f"{sources}: {some((f'{key} {tag}' for key, tag in tags.items()), 4)}"


@offline_rule
def plugin_config(spec: Spec) -> Iterator[Finding]:
    """The device plugin can read each profile in your values, and ignores nothing in it."""
    operator = spec.components[GPU_OPERATOR]
    profiles, default = (dig(operator.values, f"{_CONFIG}.{key}") for key in ("data", "default"))
    if not (operator.managed and profiles and isinstance(profiles, dict)):
        return

    def warning(key: str, message: str, next_step: str) -> Finding:
        where = f"{operator.source_of(f'{_CONFIG}.{key}')}: {_CONFIG}.{key}"
        return Finding(f"{where}{message}", next_step, Level.WARNING)

    ours = plugin_profiles.added_by_aliquot(spec)
    if not dig(operator.values, f"{_CONFIG}.create", bool(ours)):
        yield warning("data", " is ignored, since create is not true", f"Set {_CONFIG}.create to true.")
        return
    if default and str(default) not in profiles.keys() | ours:
        yield warning(
            "default",
            f" is {default}, which names no profile, so the plugin does not start on a node without a profile label",
            f"Name one of {some(profiles)}, or remove it.",
        )
    for name, text in profiles.items():
        for message, next_step in plugin_profiles.faults(text):
            yield warning("data", f": in the profile {name}, {message}", next_step)
