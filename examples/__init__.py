"""Programs built on Stateward."""
