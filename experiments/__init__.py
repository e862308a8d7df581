"""Studies that use ulmda and are not shipped with it."""
