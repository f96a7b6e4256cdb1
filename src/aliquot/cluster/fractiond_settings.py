"""Reads fractiond's settings from the GpuFractioningConfig and from the command lines of its pods."""

from collections.abc import Iterator
from typing import NamedTuple

from aliquot.upstream import enforcer_settings as upstream
from aliquot.upstream.pod_keys import NV_FRACTIONS_PREFIX
from aliquot.util.trees import Tree, dig


class FractiondSettings(NamedTuple):
    """The settings on which a cap depends. The defaults are upstream's."""

    is_retroactive: bool = True
    fails_open: bool = False
    annotation_prefix: str = NV_FRACTIONS_PREFIX
    cri_socket: str = upstream.DEFAULT_CRI_SOCKET

    @classmethod
    def of_config(cls, config: Tree) -> "FractiondSettings":
        """Return the settings that the operator takes from its GpuFractioningConfig."""
        agent = dig(config, f"spec.{upstream.AGENT}")
        if agent is None:  # The operator then does not mount the socket through which containers are stopped.
            return cls(is_retroactive=False)
        return cls(
            agent.get(upstream.RETROACTIVE_FIELD, True),
            agent.get(upstream.FAIL_OPEN_FIELD, False),
            agent.get(upstream.PREFIX_FIELD) or NV_FRACTIONS_PREFIX,
            agent.get(upstream.CRI_SOCKET_FIELD) or upstream.DEFAULT_CRI_SOCKET,
        )

    @classmethod
    def of_container(cls, container: Tree) -> "FractiondSettings":
        """Return the settings with which a container runs fractiond."""
        flags = _go_flags([*container.get("command", ()), *container.get("args", ())])
        return cls(
            _is_true(flags.get(upstream.RETROACTIVE_FLAG, "true")),
            _is_true(flags.get(upstream.FAIL_OPEN_FLAG, "false")),
            flags.get(upstream.PREFIX_FLAG, NV_FRACTIONS_PREFIX),
            flags.get(upstream.CRI_SOCKET_FLAG, upstream.DEFAULT_CRI_SOCKET),
        )

    def faults(self, platform_socket: str | None) -> Iterator[str]:
        """Yield each setting that lets a fraction run uncapped. `platform_socket` is None if it is the usual one."""
        if not self.is_retroactive:
            yield (
                f"{upstream.RETROACTIVE_FIELD} is off, so a container that starts while fractiond is down "
                "keeps running with no limit"
            )
        elif platform_socket and self.cri_socket == upstream.DEFAULT_CRI_SOCKET:
            yield (
                f"{upstream.CRI_SOCKET_FIELD} is {self.cri_socket} and this platform's runtime is at "
                f"{platform_socket}, so fractiond cannot stop a container that it missed"
            )
        if self.fails_open:
            yield f"{upstream.FAIL_OPEN_FIELD} is on, so a container with a bad memory value starts with no limit"
        if self.annotation_prefix != NV_FRACTIONS_PREFIX:
            yield (
                f"{upstream.PREFIX_FIELD} is {self.annotation_prefix!r} and KAI writes "
                f"{NV_FRACTIONS_PREFIX!r}, so fractiond sees no fraction"
            )


def _go_flags(words: list[str]) -> dict[str, str]:
    """Return a Go program's flags by name. One with no value is `true`, and the last of a name counts."""
    flags = {}
    for word, following in zip(words, [*words[1:], "-"], strict=False):
        if word.startswith("-"):
            name, equals, value = word.lstrip("-").partition("=")
            flags[name] = value if equals else "true" if following.startswith("-") else following
    return flags


def _is_true(text: str) -> bool:
    return text.lower() in ("1", "t", "true")
