"""Divides a story that covers several days into chapters."""

from collections.abc import Sequence
from datetime import date


def divide_by_day(days: Sequence[date | None]) -> list[tuple[str, list[int]]]:
    """Returns each chapter's title and the places of its photos, given each photo's day if it has one.

    A chapter is a day, but one photo does not make a chapter. There are none if there would be only one, or if the
    photos are not in the order of their days.
    """
    known = [day for day in days if day]
    if not known or known != sorted(known):
        return []
    chapters: list[list[int]] = [[]]
    latest = known[0]
    for place, day in enumerate(days):
        if day and day > latest and len(chapters[-1]) > 1 and place < len(days) - 1:
            chapters.append([])
        chapters[-1].append(place)
        latest = day or latest
    if len(chapters) == 1:
        return []
    return [(_title([day for place in places if (day := days[place])] or known[:1]), places) for places in chapters]


def _title(days: list[date]) -> str:
    first = days[0]
    last = days[-1]
    if first == last:
        return f"{first:%A} {first.day} {first:%B %Y}"
    year = "" if first.year == last.year else f" {first.year}"
    month = "" if first.month == last.month and not year else f" {first:%B}"
    return f"{first.day}{month}{year} to {last.day} {last:%B %Y}"
