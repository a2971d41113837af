"""For a program that kills itself at one step. The product has no hooks for that."""

import os


def die_at(step, *functions):
    """Each function is an owner and a name. Its start is one step, and its end another."""
    steps = iter(range(step))

    def count():
        if next(steps, None) is None:
            os.kill(os.getpid(), 9)

    def counted(real):
        def wrapper(*args):
            count()
            result = real(*args)
            count()
            return result

        return wrapper

    for owner, name in functions:
        setattr(owner, name, counted(getattr(owner, name)))
