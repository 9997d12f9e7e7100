"""The forms of stored JSON. Reading a value of another form raises `ValueError` or `KeyError`."""

from __future__ import annotations

from typing import Any, Callable

NULL = type(None)


class Value:
    """A JSON value of one of some types."""

    def __init__(self, *types: type) -> None:
        self._types = types
        self.is_optional = NULL in types

    def write(self, value: Any) -> Any:
        return value

    def read(self, stored: Any) -> Any:
        if type(stored) not in self._types:
            raise ValueError(f"{stored!r:.40} is not of type {self._types[0].__name__}")
        if type(stored) is int and abs(stored) >= 2**63:
            raise ValueError(f"{stored!r:.40} is too large")
        return stored


class Amount(Value):
    def read(self, stored: Any) -> Any:
        if (super().read(stored) or 0) < 0:
            raise ValueError(f"{stored} is negative")
        return stored


class Many(Value):
    def __init__(self, item: Value) -> None:
        super().__init__(list)
        self._item = item

    def write(self, value: Any) -> Any:
        return [self._item.write(item) for item in value]

    def read(self, stored: Any) -> Any:
        return tuple(self._item.read(item) for item in super().read(stored))


class Record(Value):
    def __init__(self, make: Callable[..., Any], *other_types: type, **keys: Value) -> None:
        super().__init__(dict, *other_types)
        self._make = make
        self._keys = keys

    def write(self, value: Any) -> Any:
        return value and {key: form.write(getattr(value, key)) for key, form in self._keys.items()}

    def read(self, stored: Any) -> Any:
        if super().read(stored) is None:
            return None
        values = {key: stored.get(key) if form.is_optional else stored[key] for key, form in self._keys.items()}
        return self._make(**{key: form.read(values[key]) for key, form in self._keys.items()})


TEXT, TEXT_OR_NULL = Value(str), Value(str, NULL)
AMOUNT, AMOUNT_OR_NULL = Amount(int), Amount(int, NULL)
NUMBER, NUMBER_OR_NULL = Amount(float, int), Amount(float, int, NULL)
STEP_OR_NULL = Value(int, NULL)
TEXTS = Many(TEXT)
