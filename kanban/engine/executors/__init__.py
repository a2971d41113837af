"""Who carries out a task: a local process, a pull worker, a child run or an adapter."""
