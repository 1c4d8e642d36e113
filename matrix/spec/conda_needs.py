"""What a project asks of conda: its packages, and the channels that they come from."""

import re
from dataclasses import dataclass, replace

_TORCHS = ("pytorch", "pytorch-cpu", "pytorch-gpu")
_SUBDIR = re.compile(r"/(noarch|(linux|osx|win)-\w+)$")


@dataclass(frozen=True)
class CondaNeed:
    """One match specification."""

    name: str
    version: str = ""  # a condition, such as `==1.2`, `1.2.*` or `>=1,<2`
    build: str = ""
    channel: str = ""  # the one that alone may supply it
    checksum: str = ""  # of that very build: its MD5 or its SHA-256

    @classmethod
    def parse(cls, text: str) -> "CondaNeed":
        """Parse a specification or a package's URL. It raises ValueError."""
        import rattler  # only a conda project pays for the import

        place, _, checksum = text.partition("#")
        if place.endswith((".conda", ".tar.bz2")) and "/" in place:
            folder, _, file = place.rpartition("/")
            name, version, build = file.removesuffix(".conda").removesuffix(".tar.bz2").rsplit("-", 2)
            need = cls.parse(f"{name}={version}={build}")
            return replace(need, channel=_SUBDIR.sub("", folder), checksum=checksum.removeprefix("sha256:"))
        channel, _, rest = text.rpartition("::")
        try:
            spec = rattler.MatchSpec(rest.strip())
        except Exception as error:  # rattler's errors share no base class
            raise ValueError(str(error)) from None
        if " " in (spec.build or ""):
            raise ValueError("it has more than a name, a version and a build")
        channel = channel.strip() or (spec.channel.base_url if spec.channel else "")
        version, build = ("" if each in (None, "*") else str(each) for each in (spec.version, spec.build))
        checksum = (spec.sha256 or spec.md5 or b"").hex()
        return cls(str(spec.name.normalized), version, build, _SUBDIR.sub("", channel.rstrip("/")), checksum)

    def __str__(self) -> str:
        """As people write it, without its channel."""
        fuzzy = re.fullmatch(r"([\w.+!]+)\.\*", self.version)
        if self.build:
            exact = self.version.removeprefix("==") or "*"
            return (" " if exact[0] in "<>~!" else "=").join([self.name, exact, self.build])
        if fuzzy:
            return f"{self.name}={fuzzy[1]}"
        return f"{self.name}{' ' if self.version[:1].isalnum() else ''}{self.version}"

    @property
    def is_torch(self) -> bool:
        return self.name in _TORCHS

    @property
    def specifier(self) -> str:
        """Its versions as pip spells them, or nothing if pip cannot. Three numbers name one release."""
        parts = []
        for part in self.version.split(","):
            found = re.fullmatch(r"([<>=!~]*)(\d+(?:\.\d+)*)(\.\*|\.?a0)?", part)
            if not found:
                return ""
            is_a_series = found[3] == ".*" and found[2].count(".") < 2
            parts.append(f"{found[1] or '=='}{found[2]}{'.*' if is_a_series else ''}")
        return ",".join(parts)


@dataclass(frozen=True)
class CondaPackages:
    needs: tuple[CondaNeed, ...] = ()
    channels: tuple[str, ...] = ()  # names, URLs or folders, the strongest first
    variables: tuple[str, ...] = ()  # the names of those that activating it would set

    def __or__(self, weaker: "CondaPackages") -> "CondaPackages":
        channels = tuple(dict.fromkeys(self.channels + weaker.channels))
        return CondaPackages(self.needs + weaker.needs, channels, self.variables + weaker.variables)

    def __bool__(self) -> bool:
        return bool(self.needs)

    @property
    def has_torch(self) -> bool:
        return any(need.is_torch for need in self.needs)

    @property
    def places(self) -> list[str]:
        """Every channel that it names."""
        return list(dict.fromkeys(filter(None, [*self.channels, *(need.channel for need in self.needs)])))
