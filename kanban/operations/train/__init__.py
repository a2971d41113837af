"""The parts of `land`. A train is the runs that one command lands on one branch."""
