"""Predicts the speed-up on more threads than the machine has, from a record of the tasks."""
