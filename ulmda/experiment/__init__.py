"""YAML experiments: config, twin simulation, runner and figures."""
