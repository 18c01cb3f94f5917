from collections.abc import Callable
from typing import Any

Machines = list[dict[str, Any]]


def running(machines: Machines) -> Machines:
    return [machine for machine in machines if machine["state"] == "running"]


class FilterModule:
    def filters(self) -> dict[str, Callable[[Machines], Machines]]:
        return {"running": running}
