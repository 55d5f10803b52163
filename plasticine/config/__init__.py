"""From YAML files and options to an agent, its task stream and its trainer."""
