"""Divides one day's billed use of one meter into what was requested, what was idle, and what nobody saw."""

from collections.abc import Mapping
from typing import NamedTuple

from msgspec.structs import astuple

from exporter.model.machines import MachineClass

ByClass = Mapping[MachineClass, int]


class Division(NamedTuple):
    """The three add up to what was billed in one class."""

    requested: ByClass  # by the class on which the pods ran
    idle: int
    unallocated: int


def covered(billed: ByClass, seen: ByClass) -> dict[MachineClass, int]:
    """The part of the bill that is accounted for by what was seen to run."""
    return {each: sum(taken.values()) for each, taken in _fill(billed, seen, seen).items()}


def divide(
    billed: ByClass, in_view: ByClass, requested: ByClass, own: ByClass
) -> dict[MachineClass, Division]:
    """`in_view` is the part of the bill for the time in which the pods were known.

    `own` is the part of the requests that may be billed in the class on which they ran.
    """
    return {
        each: Division(taken, in_view[each] - sum(taken.values()), billed[each] - in_view[each])
        for each, taken in _fill(in_view, requested, own).items()
    }


def _fill(room: ByClass, supply: ByClass, own: ByClass) -> dict[MachineClass, dict[MachineClass, int]]:
    """Fill each class with what it has of the supply, and never beyond its room.

    Status, an import or an amendment bills a class that lacks dimensions. It takes what is left over of the classes
    that it could stand for.
    """
    kept = {each: min(amount, own[each]) for each, amount in room.items() if each in own}
    taken = {each: {each: kept[each]} if each in kept else {} for each in room}
    left = {each: rest for each, amount in supply.items() if (rest := amount - kept.get(each, 0)) > 0}
    for general in sorted(room, key=lambda each: -sum(map(bool, astuple(each)))) if left else ():
        free = room[general] - kept.get(general, 0)
        fitting = {
            each: amount
            for each, amount in left.items()
            if free > 0 and each != general and _stands_for(general, each)
        }
        offered = sum(fitting.values())
        for each, amount in fitting.items():
            if moved := amount and amount * min(free, offered) // offered:
                taken[general][each] = moved
                left[each] -= moved
    return taken


def _stands_for(general: MachineClass, other: MachineClass) -> bool:
    return all(not value or value == its for value, its in zip(astuple(general), astuple(other), strict=True))
