"""Made-up customers and their usage, the same in every process."""

from dataclasses import dataclass

PERIOD = "2026-12"
COUNTRIES = ("US", "GB", "FR", "DE", "JP", "BR", "IN")


@dataclass(frozen=True)
class Customer:
    id: str
    country: str
    units: int


def find(id: str) -> Customer:
    number = int(id.removeprefix("c"))
    return Customer(id, COUNTRIES[number % len(COUNTRIES)], units=number * 7919 % 5000 + 100)


def everyone(count: int) -> list[Customer]:
    return [find(f"c{number}") for number in range(count)]
