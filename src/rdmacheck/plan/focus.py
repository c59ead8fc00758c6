"""A plan's `focus`: the few places that a run tests, with its other hosts as their peers."""

from pydantic import Field

from rdmacheck.support.inputs import InputModel, Integer

#: A host, a device and a port's number.
PortName = tuple[str, str, Integer]


class Suspect(InputModel):
    """A host, or one of its ports."""

    host: str
    device: str | None = None
    port: Integer | None = None
    checks: tuple[str, ...] = Field((), description="Those that must be made there.")
    tests: tuple[str, ...] = Field((), description="The tests of those checks that failed there, by name.")
    least_ports: Integer = Field(0, description="How many ports the host must have.")

    def covers(self, host: str, device: str | None, port: int | None) -> bool:
        return self.host == host and self.device in (None, device) and self.port in (None, port)


class Focus(InputModel):
    retest_of: str | None = Field(None, description="The id of the run that failed.")
    suspects: tuple[Suspect, ...] = Field((), description="Each sends to a peer, and gets from one.")
    pairs: tuple[tuple[PortName, PortName], ...] = Field((), description="These are tested as they stand.")
    tests: tuple[str, ...] = Field((), description="The tests that failed between those pairs, by name.")
    crossings: tuple[str, ...] = Field((), description="The switches and links that probes must cross.")
