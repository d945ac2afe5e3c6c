"""The table of rules, each of which translates some classes of one library, and the refusal of the rest."""

import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from .._draws import Op
from ..errors import SpecError

if TYPE_CHECKING:
    from ._recipe import Recipe

Translator: TypeAlias = Callable[[Any, "Recipe"], list[Op]]

WAY_OUT = (
    "give `transform` a list, with one of `feedmill.ops` or with `ops.python(function)` in its place. "
    "The function takes and gives a uint8 array of [height, width, 3]; boxes and masks do not follow it"
)

# The members that a subclass may have without changing what the transform does.
HARMLESS = (
    "__init__",
    "__repr__",
    "__str__",
    "__annotate__",
    "__annotate_func__",
    "extra_repr",
    "InitSchema",
)


class NoEqualError(Exception):
    """A rule cannot translate its transform. The recipe makes this a `SpecError` that names it."""

    def __init__(self, reason: str, advice: str | None = None) -> None:
        super().__init__(reason)
        self.advice = advice


class Rule(NamedTuple):
    translate: Translator
    # Whether the transform works on colours, and so has no meaning for normalised numbers.
    needs_levels: bool


# By the top-level package and the name of the class.
RULES: dict[tuple[str, str], Rule] = {}


def takes(library: str, *names: str, needs_levels: bool = False) -> Callable[[Translator], Translator]:
    """Makes a function the rule for these classes of a library."""

    def register(translate: Translator) -> Translator:
        RULES.update({(library, name): Rule(translate, needs_levels) for name in names})
        return translate

    return register


def library_of(kind: type) -> str:
    return kind.__module__.partition(".")[0]


def _is_behaviour(name: str, member: object) -> bool:
    is_code = callable(member) or isinstance(member, property | staticmethod | classmethod)
    return is_code and name not in HARMLESS


def find(transform: object) -> tuple[type, Rule]:
    """The class whose rule fits a transform: its own, or that of a base which it only gives arguments."""
    classes = type(transform).__mro__
    for depth, kind in enumerate(classes):
        if rule := RULES.get((library_of(kind), kind.__name__)):
            added = [own for own in classes[:depth] if library_of(own) != library_of(kind)]
            if len(added) < depth:
                break
            changed = [
                name for own in added for name, member in vars(own).items() if _is_behaviour(name, member)
            ]
            changed += [name for name in vars(transform) if inspect.isfunction(getattr(kind, name, None))]
            if changed:
                raise NoEqualError(f"it changes `{changed[0]}` of `{kind.__name__}`")
            return kind, rule
    raise NoEqualError("", _advice_for(transform))


def _advice_for(transform: object) -> str | None:
    if inspect.isclass(transform) or inspect.isclass(getattr(transform, "func", None)):
        return "if it makes a transform, call it, as in `weights.transforms()`"
    if inspect.isfunction(transform) or type(transform).__name__ == "Lambda":
        return "if it only converts to RGB, leave it out"
    return None


def refusal(transform: object, cause: NoEqualError) -> SpecError:
    """The error that names a transform, what has no equal in it, and the way out."""
    name = getattr(transform, "__name__", type(transform).__name__)
    library = library_of(type(transform))
    origin = f" of {library}" if any(library == known for known, _ in RULES) else ""
    reason = f": {cause}" if str(cause) else ""
    advice = f"{cause.advice}. Otherwise {WAY_OUT}" if cause.advice else WAY_OUT
    return SpecError(f"`{name}`{origin} has no equal in feedmill{reason}\n  help: {advice}")


def require(transform: object, **allowed: object) -> None:
    """Refuses a transform unless each of these attributes has the given value."""
    for name, value in allowed.items():
        given = getattr(transform, name)
        if not isinstance(given, str | int | float | None) or given != value:
            shown = f"={given!r}" if isinstance(given, str | int | float | tuple | list | None) else ""
            raise NoEqualError(f"it has `{name}{shown}`", f"use `{name}={value!r}`")
