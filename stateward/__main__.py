"""`python -m stateward`."""

from stateward.cli import main

if __name__ == "__main__":
    main()
