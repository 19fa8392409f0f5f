"""The settings that say what a text's shingles and signature are."""

from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass
from functools import cache
from typing import TYPE_CHECKING

from crawlsift.errors import UsageError

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

BUILT_IN_ANALYZERS = ("standard", "whitespace", "code")
ENTRY_POINT_GROUP = "crawlsift.analyzers"
MAX_HASHES = 65_536
_CHOICES = {
    "token_level": ("word", "char"),
    "weights": ("set", "count"),
    "hash_function": ("xxhash", "sha1"),
}


@dataclass(frozen=True)
class TextOptions:
    token_level: str = "word"
    shingle_size: int = 5
    analyzer: str = "standard"
    weights: str = "set"
    num_hashes: int = 128
    hash_function: str = "xxhash"
    seed: int = 1234

    @property
    def uses_plugin(self) -> bool:
        return self.analyzer not in BUILT_IN_ANALYZERS

    def identity(self) -> dict[str, str | int]:
        """All that signatures depend on, besides the text."""
        identity = asdict(self)
        if self.uses_plugin:
            package = _entry_point(self.analyzer).dist
            identity["analyzer_version"] = f"{package.name} {package.version}" if package else ""
        return identity

    def check(self) -> None:
        """Raise UsageError, with the reason, unless texts can be signed with these options."""
        for name, choices in _CHOICES.items():
            if (value := getattr(self, name)) not in choices:
                raise UsageError(f"{name} is {value!r}, but must be {' or '.join(choices)}.")
        if self.shingle_size < 1:
            raise UsageError(f"shingle_size is {self.shingle_size}, but must be 1 or more.")
        if not 1 <= self.num_hashes <= MAX_HASHES:
            raise UsageError(f"num_hashes is {self.num_hashes}, but must be 1 to {MAX_HASHES:,}.")
        if self.uses_plugin:
            _entry_point(self.analyzer)
            if self.token_level == "char":
                raise UsageError(
                    f"The analyzer {self.analyzer!r} cuts words, which token_level = char does "
                    "not use. Set token_level = word, or analyzer = standard."
                )


@cache
def plugin_tokenizer(name: str) -> Callable[[str], list[str]]:
    """The plug-in's tokens of a normalized text, trimmed and less the blank ones.

    A space within a token becomes a no-break space, which no normalized text has, so that a
    space always parts two tokens.
    """
    entry_point = _entry_point(name)
    try:
        tokenize: Callable[[str], Iterable[str]] = entry_point.load()
    except Exception as error:
        raise UsageError(
            f"The analyzer {name!r} ({entry_point.value}) does not load: {error!r}. "
            "Fix its package, or choose another analyzer."
        ) from error

    def tokens(text: str) -> list[str]:
        try:
            trimmed = filter(None, map(str.strip, tokenize(text)))
            return [token.replace(" ", "\N{NO-BREAK SPACE}") for token in trimmed]
        except Exception as error:
            raise UsageError(
                f"The analyzer {name!r} failed on the text {text[:60]!r}: {error!r}. "
                "It must take a str and give its tokens as str."
            ) from error

    return tokens


@cache
def _entry_point(name: str) -> "EntryPoint":
    from importlib.metadata import entry_points

    plugins = {point.name.lower(): point for point in entry_points(group=ENTRY_POINT_GROUP)}
    if name.lower() not in plugins:
        known = ", ".join([*BUILT_IN_ANALYZERS, *sorted(plugins)])
        raise UsageError(
            f"There is no analyzer {name!r}. Choose one of {known}, or install a package "
            f"that registers it under the entry point group {ENTRY_POINT_GROUP}."
        )
    return plugins[name.lower()]
