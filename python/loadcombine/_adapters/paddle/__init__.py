"""The Paddle plugin: its switches, its build and its launcher."""
