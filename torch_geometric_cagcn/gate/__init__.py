"""The parts of :class:`CIRGate`: its inputs, its network and its fitting."""
