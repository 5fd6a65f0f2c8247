"""Contact."""

BODY_PARAMETERS = ()


def contact_options(simulation):
    return None


def tables(simulation):
    return {}


def touching(simulation, rows):
    return False


def contact_wrench(simulation):
    import numpy as np

    return np.zeros((simulation.bodies.count, 6))
